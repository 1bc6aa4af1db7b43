"""What `python -m onefold info` prints."""

import onefold as of

from ._core import support


def describe() -> str:
    facts = {
        "CPU path": f"{of.cpu_path()} (of {', '.join(of.cpu_paths())})",
        "Threads": of.get_num_threads(),
        "Libraries": ", ".join(support.libraries()) or "none",
        "Devices": ", ".join(of.devices()),
    }
    return "\n".join([f"Onefold {of.__version__}", *(f"{name:<11}{value}" for name, value in facts.items())])
