"""The functions of a stub library, and their machine code for each CPU and calling convention."""

import struct
from collections.abc import Sequence
from typing import NamedTuple


class Answer(NamedTuple):
    """What a function does instead of failing."""

    returns: int | None = 0
    """None: it returns the message, as a C string."""
    stores: int | None = None
    """The `int` that it writes through its first argument."""
    choices: Sequence[int] = ()
    """Its first argument picks one of these, which it writes through its second."""
    stores_message: bool = False
    """It writes the message's address through its second argument."""


class Symbol(NamedTuple):
    """One export."""

    name: str
    version: str | None = None
    answer: Answer | None = None
    variable_size: int = 0
    """For a variable, which holds zeros: its size."""


class X86Code:
    """x86-64 code that grows at a known address."""

    def __init__(self, address: int) -> None:
        self.address, self.code = address, b""

    def add(self, opcodes: str, value: int | None = None) -> None:
        """Instructions in hexadecimal, the last with a 32-bit immediate."""
        self.code += bytes.fromhex(opcodes)
        self.code += b"" if value is None else struct.pack("<I", value & 0xFFFFFFFF)

    def relative(self, opcodes: str, target: int) -> None:
        """The same, where the last has an operand that is relative to `rip`."""
        end = self.address + len(self.code) + len(bytes.fromhex(opcodes)) + 4
        self.add(opcodes, target - end)


def x86_64_answer(answer: Answer, address: int, message: int, windows: bool = False) -> bytes:
    """The first two arguments are in `rdi` and `rsi`, or on Windows in `rcx` and `rdx`."""
    first, second = (1, 2) if windows else (7, 6)
    text = X86Code(address)
    if answer.stores is not None:
        text.add(f"c7 {first:02x}", answer.stores)  # mov dword [first], value
    for number, value in enumerate(answer.choices):
        text.add(f"83 {0xF8 + first:02x} {number:02x} 7506")  # cmp first, number; jne next
        text.add(f"c7 {second:02x}", value)  # mov dword [second], value
    text.relative("488d05", message)  # lea rax, [message]
    if answer.stores_message:
        text.add(f"4889 {second:02x}")  # mov [second], rax
    if answer.returns is not None:
        text.add("b8", answer.returns)  # mov eax, value
    return text.code + b"\xc3"  # ret


def x86_64(answer: Answer | None, address: int, message: int, slots: Sequence[int]) -> bytes:
    """One function for Linux. `slots` hold the addresses of what `stub_elf.py` imports."""
    if answer:
        return x86_64_answer(answer, address, message)
    throw, ensure, release, set_error, error = slots
    text = X86Code(address)
    # libffi, which ctypes and cffi use, is known by its `call r11` before the return address.
    text.add("488b0424 8b40fc")  # mov rax, [rsp]; mov eax, [rax - 4]
    text.add("c1e808 3d41ffd300")  # shr eax, 8; cmp eax, `call r11`
    text.relative("488b05", ensure)  # mov rax, [ensure]
    text.add("7505 4885c0 750d")  # jne throw; test rax, rax; jnz python
    # throw: a jump, not a call, leaves no frame that would need unwind tables.
    text.relative("488d3d", message)  # lea rdi, [message]
    text.relative("ff25", throw)  # jmp [throw]
    # python:
    text.add("53 ffd0 89c3")  # push rbx; call rax; mov ebx, eax
    text.relative("488b3d", error)  # mov rdi, [error]
    text.relative("488b3f 488d35", message)  # mov rdi, [rdi]; lea rsi, [message]
    text.relative("ff15", set_error)  # call [set_error]
    text.relative("89df ff15", release)  # mov edi, ebx; call [release]
    # The result is no status of success, and is safe to read as a string.
    text.relative("5b 488d05", message)  # pop rbx; lea rax, [message]
    return text.code + b"\xc3"  # ret


def aarch64(answer: Answer | None, address: int, message: int, slots: Sequence[int]) -> bytes:
    """The same function for 64-bit Arm. All that it refers to lies within a megabyte."""
    words: list[int] = []
    adr, ldr, blr_x9, blr_x16 = 0x10000000, 0x58000000, 0xD63F0120, 0xD63F0200

    def relative(opcode: int, register: int, target: int) -> None:
        distance = (target - address) // 4 - len(words)
        words.append(opcode | (distance & 0x7FFFF) << 5 | register)

    def move(register: int, value: int) -> None:
        words.append(0x52800000 | (value & 0xFFFF) << 5 | register)  # movz
        words.append(0x72A00000 | (value >> 16 & 0xFFFF) << 5 | register)  # movk, lsl 16

    if answer:
        if answer.stores is not None:
            move(9, answer.stores)
            words.append(0xB9000009)  # str w9, [x0]
        for number, value in enumerate(answer.choices):
            words += (0x7100001F | number << 10, 0x54000081)  # cmp w0, number; b.ne next
            move(9, value)
            words.append(0xB9000029)  # str w9, [x1]
        relative(adr, 0, message)
        if answer.stores_message:
            words.append(0xF9000020)  # str x0, [x1]
        if answer.returns is not None:
            move(0, answer.returns)
    else:
        throw, ensure, release, set_error, error = slots
        words.append(0xB85FC3C9)  # ldur w9, [x30, -4]: libffi calls with `blr x9`
        move(10, blr_x9)
        relative(ldr, 16, ensure)
        words += (0x6B0A013F, 0x54000041, 0xB5000090)  # cmp w9, w10; b.ne throw; cbnz x16, python
        # throw:
        relative(adr, 0, message)
        relative(ldr, 16, throw)
        words.append(0xD61F0200)  # br x16
        # python:
        words += (0xA9BE7BFD, blr_x16, 0xB90013E0)  # stp x29, x30, [sp, -32]!; str w0, [sp, 16]
        relative(ldr, 0, error)
        words.append(0xF9400000)  # ldr x0, [x0]
        relative(adr, 1, message)
        relative(ldr, 16, set_error)
        words += (blr_x16, 0xB94013E0)  # ldr w0, [sp, 16]
        relative(ldr, 16, release)
        words += (blr_x16, 0xA8C27BFD)  # ldp x29, x30, [sp], 32
        relative(adr, 0, message)
    return struct.pack(f"<{len(words) + 1}I", *words, 0xD65F03C0)  # ret
