import stat

from clusterctl.documents.text import read_bytes
from clusterctl.documents.vault import is_encrypted
from clusterctl.errors import BadInput
from clusterctl.node.modules.files.copy_target import Placement
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.actions.file_upload import Source, send_file
from clusterctl.playbook.execution.call import Call
from clusterctl.templating.ansible import render_file


@module(diff=True)
async def template(
    call: Call,
    *,
    src: str,
    dest: str,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    force: bool = True,
    follow: bool = False,
    backup: bool = False,
    validate: str | None = None,
    unsafe_writes: bool = False,
    trim_blocks: bool = True,
    lstrip_blocks: bool = False,
    newline_sequence: str = "\n",
    output_encoding: str = "utf-8",
    block_start_string: str | None = None,
    block_end_string: str | None = None,
    variable_start_string: str | None = None,
    variable_end_string: str | None = None,
    comment_start_string: str | None = None,
    comment_end_string: str | None = None,
) -> Result:
    """Render a Jinja file and send the result.

    It differs from Ansible's as `copy` does.
    """
    newline = newline_sequence.replace("\\r", "\r").replace("\\n", "\n")
    if newline not in ("\n", "\r", "\r\n"):
        raise BadInput(r"'newline_sequence' must be one of \n, \r, \r\n")
    path = call.find(src, "templates")
    text = render_file(
        path,
        call.scope.with_variables({"template_path": src, "template_destpath": dest}),
        trim_blocks=trim_blocks,
        lstrip_blocks=lstrip_blocks,
        newline_sequence=newline,
        block_start_string=block_start_string,
        block_end_string=block_end_string,
        variable_start_string=variable_start_string,
        variable_end_string=variable_end_string,
        comment_start_string=comment_start_string,
        comment_end_string=comment_end_string,
    )
    try:
        content = text.encode(output_encoding, "surrogateescape")
    except (LookupError, UnicodeError):
        raise BadInput(f"what {src} renders cannot be written as '{output_encoding}'") from None
    source = Source.of_content(path.name, content, stat.S_IMODE(path.stat().st_mode), is_encrypted(read_bytes(path)))
    placement = Placement(
        mode=mode, directory_mode=None, owner=owner, group=group, force=force, follow=follow, backup=backup,
        validate=validate, unsafe_writes=unsafe_writes,
    )  # fmt: skip
    return {"src": str(path)} | await send_file(call, source, dest, placement)
