"""Reading the argument of a call from the instructions before it, and erasing a call."""

from torchlink.slim.library import Library

RETURN_FIRST_ARGUMENT = bytes.fromhex("4889f8 6690")
"""`mov rax, rdi; nop`: as long as a call, and all that is left of one which returns its object."""

_CALL = 0xE8
_LOAD_SECOND = bytes.fromhex("488d35")
"""`lea rsi, [rip + ...]`"""


def is_plain_call(library: Library, place: int) -> bool:
    """Whether this displacement is that of a direct call, and not of a jump."""
    return _code(library, place - 1, place)[0] == _CALL


def is_second_argument(library: Library, address_place: int, call_place: int) -> bool:
    """Whether the address at the first displacement is passed on by the branch at the second."""
    from iced_x86 import Decoder, FlowControl, InstructionInfoFactory, Register, RegisterExt

    code = _code(library, address_place - len(_LOAD_SECOND), call_place - 1)
    if not code.startswith(_LOAD_SECOND):
        return False
    factory = InstructionInfoFactory()
    return all(
        instruction.flow_control == FlowControl.NEXT
        and all(
            RegisterExt.full_register(used.register) != Register.RSI
            for used in factory.info(instruction).used_registers()
        )
        for instruction in Decoder(64, code[len(_LOAD_SECOND) + 4 :])
    )


def _code(library: Library, start: int, end: int) -> bytes:
    shift = library.text.offset - library.text.address
    return library.elf.data[start + shift : end + shift]
