"""Processors, memory, firmware, and whether they are real."""

from __future__ import annotations

import os

from clusterctl.node.system_files import Facts, container_kind, read

_DMI = "/sys/devices/virtual/dmi/id"
_DMI_NAMES = (
    "bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor board_version "
    "chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial product_uuid "
    "product_version"
)
# SMBIOS's chassis types, from 1.
_FORM_FACTORS = (
    "Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,Portable,Laptop,Notebook,Hand Held,"
    "Docking Station,All In One,Sub Notebook,Space-saving,Lunch Box,Main Server Chassis,Expansion Chassis,Sub Chassis,"
    "Bus Expansion Chassis,Peripheral Chassis,RAID Chassis,Rack Mount Chassis,Sealed-case PC,Multi-system,"
    "CompactPCI,AdvancedTCA,Blade,Blade Enclosure"
)
# By how the firmware's name for the product, or else for its maker, starts.
_HYPERVISORS = {
    "OpenStack": "openstack",
    **dict.fromkeys(("KVM", "Bochs", "AHV", "QEMU", "Amazon EC2", "DigitalOcean", "Google", "Scaleway"), "kvm"),
    "VMware": "VMware",
    "Xen": "xen",
    "innotek": "virtualbox",
    "Virtual Machine": "VirtualPC",
    "Parallels": "parallels",
}


def hardware() -> Facts:
    facts = {name: read(f"{_DMI}/{name}") or "NA" for name in _DMI_NAMES.split()}
    forms = {str(number): form for number, form in enumerate(_FORM_FACTORS.split(","), 1)}
    chassis = read(f"{_DMI}/chassis_type")
    return {
        **facts,
        **parse_processors(read("/proc/cpuinfo")),
        **parse_memory(read("/proc/meminfo")),
        "form_factor": forms.get(chassis, "Unknown") if chassis else "NA",
        "processor_nproc": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "system_vendor": read(f"{_DMI}/sys_vendor") or "NA",
        "uptime_seconds": int(float(read("/proc/uptime").partition(" ")[0] or 0)),
    }


def parse_processors(cpuinfo: str) -> Facts:
    """A large server has ten thousand lines here, so only those that are wanted are looked for."""
    blocks = [f"\n{block}\n" for block in cpuinfo.split("\n\n") if block.startswith("processor")]

    def field(block: str, name: str) -> str:
        start = block.find(f"\n{name}\t") + 1
        return block[start : block.find("\n", start)].partition(":")[2].strip() if start else ""

    first = blocks[0] if blocks else ""
    described = (field(block, name) for block in blocks for name in ("processor", "vendor_id", "model name"))
    sockets = {field(block, "physical id") for block in blocks} - {""}
    cores = int(field(first, "cpu cores") or 1)
    count = len(blocks) or os.cpu_count()
    return {
        "flags": field(first, "flags").split(),
        "processor": list(filter(None, described)),
        "processor_cores": cores,
        "processor_count": len(sockets) or count,
        "processor_threads_per_core": max(1, int(field(first, "siblings") or 1) // max(cores, 1)),
        "processor_vcpus": count,
    }


def parse_memory(meminfo: str) -> Facts:
    sizes = {words[0]: words[1] for words in map(str.split, meminfo.splitlines()) if len(words) > 1}
    names = ("MemTotal", "MemFree", "Buffers", "Cached", "SwapTotal", "SwapFree", "SwapCached")
    total, free, buffers, cached, swap, swap_free, swap_cached = (int(sizes.get(f"{n}:", 0)) // 1024 for n in names)
    return {
        "memfree_mb": free,
        "memtotal_mb": total,
        "swapfree_mb": swap_free,
        "swaptotal_mb": swap,
        "memory_mb": {
            "nocache": {"free": free + buffers + cached, "used": total - free - buffers - cached},
            "real": {"free": free, "total": total, "used": total - free},
            "swap": {"cached": swap_cached, "free": swap_free, "total": swap, "used": swap - swap_free},
        },
    }


def virtual() -> Facts:
    firmware = [read(f"{_DMI}/{name}") for name in ("product_name", "sys_vendor")]
    return classify_machine(container_kind(), firmware, os.path.exists("/sys/module/kvm/initstate"))


def classify_machine(container: str, firmware: list[str], has_kvm: bool) -> Facts:
    guest = [kind for name in firmware for start, kind in _HYPERVISORS.items() if name.startswith(start)]
    if container:
        guest = [container if container in ("docker", "lxc", "podman") else "container", container, "container", *guest]
    return {
        "virtualization_role": "guest" if guest else "host" if has_kvm else "NA",
        "virtualization_tech_guest": sorted(set(guest)),
        "virtualization_tech_host": ["kvm"] if has_kvm else [],
        "virtualization_type": guest[0] if guest else "kvm" if has_kvm else "NA",
    }
