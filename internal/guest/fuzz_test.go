package guest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

const mostFiles, mostBytes = 3, 100

// entry is what a download sends ahead of a file's content.
func entry(kind Kind, name string, size uint64) string {
	head := binary.BigEndian.AppendUint64(append([]byte{byte(kind)}, make([]byte, 10)...), size)
	return string(append(binary.BigEndian.AppendUint16(head, uint16(len(name))), 0, 0)) + name
}

func hardLink(name, target string) string {
	return entry(HardLink, name, 0)[:entryHeaderSize-1] + string([]byte{byte(len(target))}) + name + target
}

func file(name, content string) string {
	return entry(File, name, uint64(len(content))) + content + "\x01"
}

// readAll reads a download to its end, and fails the test if one of its promises is broken.
func readAll(t *testing.T, d *Download) (names []string, _ error) {
	kinds, files, size := map[string]Kind{".": Folder}, 0, int64(0)
	for {
		e, err := d.Next()
		if err != nil {
			return names, err
		} else if e.Kind != File && e.Kind != Folder && e.Kind != Link && e.Kind != HardLink {
			continue
		}
		if kinds[e.Name] != 0 || !filepath.IsLocal(e.Name) || path.Clean(e.Name) != e.Name || strings.Contains(e.Name, "\x00") {
			t.Errorf("accepted the name %q", e.Name)
			return names, nil
		}
		for above := path.Dir(e.Name); above != "."; above = path.Dir(above) {
			if kinds[above] != Folder && (kinds[above] != 0 || d.selection.isTree()) {
				t.Errorf("accepted %q, though %q is no folder", e.Name, above)
			}
		}
		if e.Kind == HardLink && kinds[e.Target] != File {
			t.Errorf("accepted a hard link to %q", e.Target)
		}
		kinds[e.Name], names = e.Kind, append(names, e.Name)
		if e.Kind == File && d.selection != Names && !d.selection.isStatus() {
			n, err := io.Copy(io.Discard, d)
			if files, size = files+1, size+e.Size; files > mostFiles || size > mostBytes || n > e.Size || err == nil && n != e.Size {
				t.Errorf("accepted %d files of %d bytes, the last with %d of its %d", files, size, n, e.Size)
			}
		}
	}
}

var downloads = []struct {
	selection Selection
	said      string
	// accepted is the names that come before the end, or before the error if there is one.
	accepted string
	refused  bool
}{
	{Changes, file("a", "1") + entry(TooBig, "../b", 0) + file("c/d", ""), "a c/d", false},
	{Changes, entry(File, "a", 1) + "1\x00" + file("b", ""), "a b", false},
	{Changes, file("../a", ""), "", true},
	{Changes, file("/etc/a", ""), "", true},
	{Changes, file("a\x00", ""), "", true},
	{Changes, file("a", "") + file("a", ""), "a", true},
	{Changes, file("a", "") + file("a.b", "") + file("a/b", ""), "a a.b", true},
	{Changes, file("a", "") + file("b", "") + file("c", "") + file("d", ""), "a b c", true},
	{Changes, file("a", strings.Repeat("x", 60)) + entry(File, "b", 60), "a", true},
	{Changes, entry(File, "a", 1<<64-1), "", true},
	{Changes, entry(File, "a", 2) + "1", "a", true},
	{Changes, entry(Link, "a", 0) + file("a/b", ""), "a", true},
	{Changes, entry(Link, "a", 0) + entry(Folder, "b", 0) + entry(Link, "c", 0) + entry(Link, "d", 0), "a b c", true},
	{Names, entry(Link, "a", 0), "", true},
	{Names, entry(File, "a", 1<<40) + entry(File, "b", 1), "a b", false},
	{Tree, entry(Folder, "a", 0) + entry(Folder, "a.b", 0) + file("a.b/c", "") + file("a/c", "") + entry(Link, "b", 0), "a a.b a.b/c a/c b", false},
	{Tree, entry(Link, "a", 0) + file("a/b", ""), "a", true},
	{Tree, entry(Folder, "a", 0) + file("b/c", ""), "a", true},
	{LinkedTree, file("a", "") + entry(Link, "b", 0) + hardLink("c", "a") + hardLink("d", "b"), "a b c", true},
	{listing, entry(Folder, "a", 0) + entry(File, "a/b", 1), "a", true},
}

func TestADownloadKeepsItsPromises(t *testing.T) {
	for _, c := range downloads {
		withPeer(t, func(t *testing.T, p *peer) {
			d := p.Download(c.selection, "/", mostFiles, mostBytes)
			p.say(data(1, c.said), frame{kind: frameClose, stream: 1})
			if names, err := readAll(t, d); strings.Join(names, " ") != c.accepted || errors.Is(err, ErrProtocol) != c.refused {
				t.Errorf("%s, %q: got %q, %v", c.selection, c.said, names, err)
			}
		})
	}
}

func TestADownloadRemembersOnlyTheFoldersAboveIt(t *testing.T) {
	d := &Download{selection: Tree}
	for i := range 1000 {
		if err := d.admit(Entry{Kind: Folder, Name: fmt.Sprintf("%04d", i)}); err != nil || len(d.parents) != 1 {
			t.Fatalf("%d are remembered: %v", len(d.parents), err)
		}
	}
}

func checkReports(t *testing.T, r *Reports) {
	size := 0
	for _, display := range r.Displays {
		for kind, text := range display {
			size += len(kind) + len(text)
		}
	}
	if len(r.Displays) > maxDisplays || size > maxDisplayBytes || len(r.line) > maxReport || len(r.Result) > maxReport {
		t.Errorf("holds %d displays of %d bytes, a line of %d and a result of %d", len(r.Displays), size, len(r.line), len(r.Result))
	}
	if r.Result != nil && (!json.Valid(r.Result) || !utf8.Valid(r.Result)) {
		t.Errorf("accepted the result %q", r.Result)
	}
}

func TestReportsAreBounded(t *testing.T) {
	display := func(size int) string { return `{"display":{"text/plain":"` + strings.Repeat("x", size) + "\"}}\n" }
	for kept, said := range map[int]string{
		maxDisplays: strings.Repeat(display(1), maxDisplays+1),
		2:           strings.Repeat(display(6<<20), 3),
		1:           display(maxReport) + display(1),
	} {
		var r Reports
		for from := bytes.NewBufferString(said + `{"result":1}` + "\n"); from.Len() > 0; checkReports(t, &r) {
			r.Add(from.Next(chunkSize))
		}
		if len(r.Displays) != kept || !r.Dropped || string(r.Result) != "1" {
			t.Errorf("kept %d displays, want %d; dropped is %v, and the result %q", len(r.Displays), kept, r.Dropped, r.Result)
		}
	}
}

// FuzzSession has the init say anything at all, while a stream of every kind is open.
func FuzzSession(f *testing.F) {
	const input, unread, reports, terminal, process, upload, dial = 1, 3, 5, 7, 9, 11, 13
	numbers := map[Selection]uint32{Changes: 15, Tree: 17, Names: 19, OneFile: 21, LinkedTree: 23, listing: 25}
	closed := func(stream uint32, why string) frame { return frame{frameClose, stream, []byte(why)} }
	for _, c := range downloads {
		f.Add(script(data(numbers[c.selection], c.said), closed(numbers[c.selection], "")), uint8(0))
	}
	f.Add(script(data(reports, "junk\n{\"result\": [1]}\n{\"error\": {}}\n{\"display\": {\"text/plain\": \"1\"}}\n")), uint8(120))
	f.Add(script(frame{frameMessage, process, []byte("i\x00\x00\x00\x00")}, frame{frameMessage, process, []byte("e\x7f\x01p\x02")}, closed(process, "")), uint8(0))
	f.Add(script(frame{kind: frameOpen, stream: 2}, data(2, "x"), credit(2, 0), frame{kind: frameFinish, stream: 2}, closed(2, ""), closed(2, "")), uint8(0))
	f.Add(script(data(dial, "\x00x"), credit(upload, 10), closed(upload, "\x1cname"), data(terminal, "x")), uint8(0))
	f.Add(script(data(input, strings.Repeat("x", 2000))), uint8(255))
	f.Add(script(data(unread, strings.Repeat("x", 6000))), uint8(255))

	// Repeats let a short input reach the limits.
	f.Fuzz(func(t *testing.T, said []byte, repeats uint8) {
		withPeer(t, func(t *testing.T, p *peer) {
			var told Reports
			var users sync.WaitGroup
			inbox := p.NewInbox()
			neverRead := []*Stream{p.Input(), p.Output(p.NewInbox())}
			p.Output(inbox)
			neverRead = append(neverRead, p.Terminal(p.NewInbox(), 1, 1))
			stop := inbox.Relay(func(_ *Stream, data []byte) { told.Add(data) })
			started, up := p.Start(Program{}), p.Upload("/")
			conn, connected := p.Dial(1)
			users.Go(func() { _, _ = started.Wait() })
			users.Go(func() { _, _ = up.Add(Entry{Kind: File, Name: "a", Size: 1}, strings.NewReader("x")), up.Commit() })
			users.Go(func() { _ = connected(); _, _ = io.Copy(conn, conn) })
			for _, selection := range []Selection{Changes, Tree, Names, OneFile, LinkedTree, listing} {
				d := p.Download(selection, "/", mostFiles, mostBytes)
				users.Go(func() { _, _ = readAll(t, d) })
			}
			p.Listen(func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
			p.drain()

			p.sayBytes(bytes.Repeat(said, 1+int(repeats)))
			p.conn.Close()
			users.Wait()
			<-p.Done()
			<-stop()
			checkReports(t, &told)
			for _, c := range neverRead {
				held := 0
				for _, chunk := range c.inbox.chunks {
					held += len(chunk.data) + overhead
				}
				if held >= window+c.mayOverdraw+chunkSize+overhead {
					t.Errorf("stream %d holds %d bytes", c.number, held)
				}
			}
			if err := p.Err(); !errors.Is(err, ErrEnded) && !errors.Is(err, ErrProtocol) {
				t.Errorf("the engine is blamed: %v", err)
			}
		})
	})
}
