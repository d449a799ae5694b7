package volume

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An archive spells out the holes of sparse files. It may grow by that to maxGrowth times the blocks on disk, plus freeGrowth.
const (
	maxGrowth  = 8
	freeGrowth = 1 << 30
)

type packer struct {
	walker
	to *tar.Writer
	// onDisk and content are the blocks and the lengths of the files so far.
	onDisk, content int64
	// linked holds the first name of each inode that has several.
	linked map[uint64]string
}

// Pack writes the volume at a path as a tar archive of "workspace/..." and "home/...",
// without owners, set-id bits, pipes or sockets. If a sandbox is running on it, each
// file is as it was at some moment, and one that shrinks meanwhile is filled with zeros.
func Pack(path string, w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	p := &packer{to: tar.NewWriter(buffered), linked: map[uint64]string{}}
	p.need, p.visit = 0o500, p.add
	if err := p.walk(context.Background(), path, folderNames()); err != nil {
		return err
	}
	return errors.Join(p.to.Close(), buffered.Flush())
}

func (p *packer) add(e *entry) error {
	name := p.pathBelow(1, e)
	if len(name) >= unix.PathMax {
		return fmt.Errorf("%w: the path that starts with %.100q is too long", ErrUnpackable, name)
	}
	header := &tar.Header{Name: name, Mode: int64(e.stat.Mode & 0o777), ModTime: time.Unix(e.stat.Mtim.Unix()), Format: tar.FormatPAX}
	switch {
	case e.is(unix.S_IFREG):
		return p.addFile(e, header)
	case e.is(unix.S_IFDIR):
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
	case e.is(unix.S_IFLNK):
		n, err := unix.Readlinkat(e.parent, e.name, p.buffer[:])
		if err != nil {
			return nil //nolint:nilerr // it is a link no longer
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(p.buffer[:n])
	default:
		return nil
	}
	return p.to.WriteHeader(header)
}

func (p *packer) addFile(e *entry, header *tar.Header) error {
	file, err := openFile(e)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	if first, seen := p.linked[stat.Ino]; seen && stat.Nlink > 1 {
		header.Typeflag, header.Linkname = tar.TypeLink, first
		return p.to.WriteHeader(header)
	} else if stat.Nlink > 1 {
		p.linked[stat.Ino] = header.Name
	}
	p.onDisk += stat.Blocks * 512
	if stat.Size > maxGrowth*p.onDisk+freeGrowth-p.content {
		return fmt.Errorf("%w: at %.100q, its sparse files come to over %d times the room that they take", ErrUnpackable, header.Name, maxGrowth)
	}
	p.content += stat.Size
	header.Typeflag, header.Size = tar.TypeReg, stat.Size
	if err := p.to.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyBuffer(p.to, io.LimitReader(io.MultiReader(file, zeros{}), stat.Size), p.buffer[:])
	return err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
