//go:build linux && amd64

package microvm

import (
	"debug/elf"
	"encoding/binary"
	"slices"
)

// stub is a program that makes a list of system calls, and exits with the errno of the first that fails.
//
// Distributions build the driver for block devices as a module, so something in the initramfs
// must load it. This program would be 70 MB to unpack into each machine's memory, no other
// static one can be counted on, and the job is a dozen calls. So their machine code is written here.
type stub struct{ data, code []byte }

// The file is loaded whole at stubAddress: the two ELF headers, the data, and the code.
const stubAddress, elfHeaderSize, segmentHeaderSize = 0x400000, 64, 56

const dataAddress = stubAddress + elfHeaderSize + segmentHeaderSize

// loadRegisters are `mov REGISTER, NUMBER` without their 32-bit numbers, for eax, edi, esi, edx, r10d and r8d.
var loadRegisters = [][]byte{{0xb8}, {0xbf}, {0xbe}, {0xba}, {0x41, 0xba}, {0x41, 0xb8}}

var callOrExit = []byte{
	0x0f, 0x05, // syscall
	0x85, 0xc0, // test eax, eax
	0x79, 0x0b, // jns past the rest
	0xf7, 0xd8, // neg eax
	0x89, 0xc7, // mov edi, eax
	0xb8, 60, 0, 0, 0, // mov eax, SYS_EXIT
	0x0f, 0x05, // syscall
}

// call adds a system call: its number, and up to five arguments.
func (s *stub) call(words ...uint32) {
	for i, word := range words {
		s.code = binary.LittleEndian.AppendUint32(append(s.code, loadRegisters[i]...), word)
	}
	s.code = append(s.code, callOrExit...)
}

// text returns the address of a C string.
func (s *stub) text(text string) uint32 { return s.store(append([]byte(text), 0)) }

// list returns the address of strings as execve takes them.
func (s *stub) list(texts ...string) uint32 {
	var pointers []byte
	for _, text := range texts {
		pointers = binary.LittleEndian.AppendUint64(pointers, uint64(s.text(text)))
	}
	return s.store(binary.LittleEndian.AppendUint64(pointers, 0))
}

func (s *stub) store(data []byte) uint32 {
	s.data = append(s.data, data...)
	return uint32(dataAddress + len(s.data) - len(data))
}

// file returns the executable.
func (s *stub) file() []byte {
	size := uint64(elfHeaderSize + segmentHeaderSize + len(s.data) + len(s.code))
	header := elf.Header64{
		Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT), Entry: uint64(dataAddress + len(s.data)),
		Phoff: elfHeaderSize, Ehsize: elfHeaderSize, Phentsize: segmentHeaderSize, Phnum: 1,
	}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	headers, _ := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{header, elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: stubAddress, Filesz: size, Memsz: size, Align: 4096}})
	return slices.Concat(headers, s.data, s.code)
}
