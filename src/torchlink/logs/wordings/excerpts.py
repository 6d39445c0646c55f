"""Pieces and paraphrases of messages, as in the title of a bug report.

A build that works prints many of these words too, so they count only in a short text that has no
whole message in it and no sign of success.
"""

from torchlink.logs.wordings.fragments import ABSENT, CANNOT, LACKS, NOUN, QUOTE, SHARED_LIBRARY

LINKED_LIBRARY = (
    rf"{QUOTE}(?P<name>(?<![\w.+-])(?:[\w.+-]{{1,200}}\.lib|lib[\w.+-]{{1,200}}\.a)\b){QUOTE}"
)
_QUALIFIED = r"(?<![\w:])(?P<name>(?-i:at|c10|torch|caffe2|pybind11)::[\w:~]{1,200}(?:<[^\n(]{0,200}>[\w:]{0,99})?(?:\([^\n`'\"]{0,2000})?)"

EXCERPTS = {
    "symbol-link": (
        rf"(?:undefined (?:ref|sym)|unresolved|reference to|missing symbol|symbol not found|link(?:er|ing)? error|LNK20\d\d)[^\n]{{0,40}}?{_QUALIFIED}",
        rf"{_QUALIFIED}{QUOTE}:? (?:is )?(?:undefined (?:ref|sym)|unresolved)",
    ),
    "symbol-load": (
        r"symbol[^\n]{0,200}?(?<![\w])_?(?P<name>_Z[NT]\w{4,8192})",
        r"(?<![\w])_?(?P<name>_Z[NT]\w{4,8192})[^\n]{0,40}(?:undefined|not found|missing)",
        r"(?P<name>\?[\w?$@]{1,400}@(?:at|c10|torch|caffe2)@[\w?$@]{1,8192})",
        r"symbol:? (?P<name>(?:cublas|cudnn|nccl)[A-Z]\w{1,200})[^\n]{0,80}(?:not defined|undefined|not found)",
        r"(?P<name>iJIT_\w{1,40}|__nvJitLink\w{1,40})",
        r"undefined symbol\s{1,4}[`'\"]?(?P<name>(?-i:(?:nccl|cuda|cublas|cudnn|cupti|cusparse|TH)[A-Z]\w{1,200}))",
    ),
    "version": (
        r"(?P<name>(?:GLIBC|GLIBCXX|CXXABI|G?OMP|GCC)_\d[\d.]{1,8}\d)[^\n]{0,40}(?:not (?:found|defined|available)|missing|required|error)",
        r"(?:missing|requires?|needs?|find|\.so[.\d]{0,9}: version)[^\n]{0,40}?(?P<name>(?:GLIBC|GLIBCXX|CXXABI)_\d[\d.]{1,8}\d)",
    ),
    "architecture": (
        r"skipping incompatible (?=\S{0,1024}(?:torch|c10))<name:path>",
        r"found architecture '?(?P<other>\w{1,10})'?, required",
        r"(?:incompatible|missing compatible|wrong) architecture(?: \(have ['(]?(?P<other>\w{1,40}))?",
        r"machine type '?(?P<other>\w{1,10})'? conflicts with",
        r"file in wrong format",
        r"wrong ELF class",
        r"attempting to link with file built for (?P<other>[\w-]{1,40})",
    ),
    "executable-stack": (r"enable executable stack",),
    "library-load": (
        rf"{LACKS}{NOUN}{SHARED_LIBRARY}",
        rf"{SHARED_LIBRARY} [:,-]? {ABSENT}",
        rf"{SHARED_LIBRARY}[^\n]{{0,20}}(?:cannot open shared|image not found)",
        rf"(?:Import|OS|UnsatisfiedLink) Error:? (?=lib[\w.+-]{{1,200}}+(?![/\\])|[\w+-]{{1,200}}\.dll){SHARED_LIBRARY}(?=[ :.]{{0,4}}(?:\n|$|cannot|can't))",
        rf"load(?:ing)? shared librar\w{{1,3}}:? {SHARED_LIBRARY}",
        rf"(?:lib|library|dependency) not found:? {SHARED_LIBRARY}",
        rf"{CANNOT} load (?:shared |dynamic |native )?library <name:quoted>",
    ),
    "library-link": (rf"{LACKS}{NOUN}{LINKED_LIBRARY}", rf"{LINKED_LIBRARY} [:,-]? {ABSENT}"),
}
