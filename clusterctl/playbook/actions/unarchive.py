"""The controller's half of `unarchive`."""

from clusterctl.errors import BadInput
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.node.modules.transfers import extraction
from clusterctl.playbook.execution.call import Call
from clusterctl.transfer.upload import stage


@module()
async def unarchive(
    call: Call,
    *,
    src: str,
    dest: str,
    remote_src: bool | None = None,
    copy: bool | None = None,
    creates: str | None = None,
    include: list[str] | None = None,
    exclude: list[str] | None = None,
    extra_opts: list[str] | None = None,
    keep_newer: bool = False,
    list_files: bool = False,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    validate_certs: bool = True,
) -> Result:
    """Unpack a tar or zip archive from this machine, from the node or from a URL.

    Nothing is written outside `dest`, not even through a link that was there before, and tar's `-C`, `-P` and
    `--one-top-level` are refused. It reports no change where only the umask or `keep_newer` makes a file differ. A zip
    file needs no unzip on the node, and of unzip's options it takes only `-j`, `-o` and `-q`. There is no diff,
    and an archive that is encrypted with Vault cannot be read.
    """
    if remote_src is not None and copy is not None:
        raise BadInput("unarchive takes either 'remote_src' or its opposite, 'copy'")
    if include and exclude:
        raise BadInput("unarchive takes either 'include' or 'exclude'")
    if settled := await call.on_node(extraction.check_before_upload, dest=dest, creates=creates):
        return settled
    incoming = None
    if not remote_src and copy is not False:
        if "://" in src:
            raise BadInput("unarchive takes a URL only with 'remote_src: true'")
        source = call.find(src, "files")
        src, incoming = str(source), await stage(await call.agent(), source)
    return await call.on_node(
        extraction.unpack,
        src=src,
        incoming=incoming,
        dest=dest,
        include=include or [],
        exclude=exclude or [],
        extra_opts=[option for option in extra_opts or [] if option],
        keep_newer=keep_newer,
        list_files=list_files,
        mode=mode,
        owner=owner,
        group=group,
        validate_certs=validate_certs,
    )
