"""What every command does with files. Which piece to use when:

| To | Use |
|---|---|
| Write one file whole or not at all | `atomic_path`, `write_text`, `write_json` |
| Write a folder, such as rtl/, sparing the user's files in it | `atomic_folder` |
| Check a command's output folder, then replace its results | `Outputs`; `forcing` for --force |
| Refuse an output that is also an input | `require_not_input` |
| Read stored JSON, or refuse a newer format | `read_stored`, `require_format` |
| Keep other processes out of a folder | `sole_use` |
| Name a result by its inputs, settings and code | `result_key` |
| Name data by their content alone | `content_key` |
| Tell whether the data files that some code read have changed | `watching_reads`, `changed_files` |
| Compute something once for all of a user's runs | `cached_file`, `cached_arrays` |
"""

from blindmap.files.atomic import (
    atomic_path,
    can_write,
    require_not_input,
    require_writable,
    write_json,
    write_text,
)
from blindmap.files.cache import cache_entry, cache_root, cached_arrays, cached_file, require_cache, sole_use
from blindmap.files.code import Code
from blindmap.files.formats import read_stored, require_format
from blindmap.files.keys import content_key, result_key
from blindmap.files.outputs import OWNER_MARK, Outputs, atomic_folder, forcing, require_ours
from blindmap.files.reads import changed_files, watching_reads

__all__ = [
    "OWNER_MARK",
    "Code",
    "Outputs",
    "atomic_folder",
    "atomic_path",
    "cache_entry",
    "cache_root",
    "cached_arrays",
    "cached_file",
    "can_write",
    "changed_files",
    "content_key",
    "forcing",
    "read_stored",
    "require_cache",
    "require_format",
    "require_not_input",
    "require_ours",
    "require_writable",
    "result_key",
    "sole_use",
    "watching_reads",
    "write_json",
    "write_text",
]
