package guest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// peer plays the init. Its tests run in a synctest bubble, where a hang is a failure at once.
type peer struct {
	*Session
	conn  net.Conn
	heard chan frame
}

func withPeer(t *testing.T, test func(*testing.T, *peer)) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer ours.Close()
		p := &peer{conn: theirs, heard: make(chan frame, 1000)}
		go func() {
			_, _ = io.CopyN(io.Discard, theirs, int64(len(pack(""))))
			_, _ = theirs.Write(frame{kind: frameHello}.appendTo(nil))
			for f, err := readFrame(theirs, maxHello); err == nil; f, err = readFrame(theirs, maxHello) {
				p.heard <- f
			}
		}()
		var err error
		if p.Session, _, err = Open(ours, nil); err != nil {
			t.Fatal(err)
		}
		defer p.drain()
		defer p.Close()
		test(t, p)
	})
}

func script(frames ...frame) (data []byte) {
	for _, f := range frames {
		data = f.appendTo(data)
	}
	return data
}

// sayBytes returns once the session has done all that it can with them.
func (p *peer) sayBytes(data []byte) {
	go p.conn.Write(data) //nolint:errcheck // a session that has ended reads no more
	synctest.Wait()
}

func (p *peer) say(frames ...frame) { p.sayBytes(script(frames...)) }

// drain returns the frames that the session has sent since the last call.
func (p *peer) drain() (frames []frame) {
	for synctest.Wait(); len(p.heard) > 0; synctest.Wait() {
		frames = append(frames, <-p.heard)
	}
	return frames
}

// cost is what frames of data take from a window.
func cost(frames []frame) (total int) {
	for _, f := range frames {
		if f.kind == frameData {
			total += len(f.payload) + overhead
		}
	}
	return total
}

func data(stream uint32, text string) frame { return frame{frameData, stream, []byte(text)} }

func credit(stream uint32, amount int) frame {
	return frame{frameCredit, stream, binary.BigEndian.AppendUint32(nil, uint32(amount))}
}

func fullChunks(stream uint32, count int) []frame {
	return slices.Repeat([]frame{{frameData, stream, make([]byte, chunkSize)}}, count)
}

func TestWhatNoInitWouldSendEndsTheSession(t *testing.T) {
	const input, output, process = 1, 3, 5
	exited := frame{frameMessage, process, []byte("e\x00\x00\x00\x00")}
	for name, said := range map[string][]byte{
		"a huge frame":              []byte("D\x00\x00\x00\x03\xff\xff\xff\xff"),
		"an unknown kind":           script(frame{kind: 'E'}),
		"a second hello":            script(frame{kind: frameHello}),
		"stream zero":               script(frame{frameClose, 0, []byte{0, 0, 0}}),
		"a stream yet to be opened": script(data(99, "x")),
		"empty data":                script(data(output, "")),
		"data after the finish":     script(frame{kind: frameFinish, stream: output}, data(output, "x")),
		"data past the window":      script(fullChunks(input, window/chunkSize+1)...),
		"data past the overdraft":   script(fullChunks(output, (window+overdraft)/chunkSize+1)...),
		"tiny data past the window": script(slices.Repeat([]frame{data(input, "x")}, window/overhead)...),
		"credit that is not owed":   script(credit(input, 1)),
		"a short credit":            script(frame{frameCredit, input, []byte{0}}),
		"a message on a pipe":       script(frame{frameMessage, output, exited.payload}),
		"a short message":           script(frame{frameMessage, process, []byte("e")}),
		"two exits":                 script(exited, exited),
		"one connection twice":      script(frame{kind: frameOpen, stream: 2}, frame{kind: frameOpen, stream: 2}),
		"a connection as ours":      script(frame{kind: frameOpen, stream: input}),
	} {
		withPeer(t, func(t *testing.T, p *peer) {
			p.Input()
			out := p.Output(p.NewInbox())
			p.Start(Program{})
			p.Listen(func(net.Conn) {})
			p.say(data(output, "before"))
			p.sayBytes(said)
			if got, _ := io.ReadAll(out); !errors.Is(p.Err(), ErrProtocol) || !bytes.HasPrefix(got, []byte("before")) {
				t.Errorf("%s: the session's error is %v, and the output begins %.10q", name, p.Err(), got)
			}
		})
	}
}

func TestAWriterWaitsForCreditAndHoldsUpNoOther(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		stalled, other, written := p.Input(), p.Input(), make(chan error, 1)
		go func() { _, err := stalled.Write(make([]byte, 2*window)); written <- err }()
		sent := cost(p.drain())
		if sent < window || sent > window+chunkSize+overhead || len(written) > 0 {
			t.Fatalf("%d bytes were sent with no credit", sent)
		}
		if _, err := other.Write([]byte("x")); err != nil || cost(p.drain()) != 1+overhead {
			t.Errorf("the other stream: %v", err)
		}
		p.say(credit(stalled.number, sent))
		if err := <-written; err != nil || cost(p.drain()) != sent {
			t.Errorf("after the credit: %v", err)
		}
	})
}

func TestCreditFollowsWhatWasRead(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		c := p.Input()
		p.drain()
		for owed, round := 0, 0; round < 20; round++ {
			frames := fullChunks(c.number, 3)
			if p.say(frames...); len(p.drain()) > 0 {
				t.Fatal("credit came before any read")
			}
			if _, err := io.CopyN(io.Discard, c, 3*chunkSize); err != nil {
				t.Fatal(err)
			}
			owed += cost(frames)
			for _, f := range p.drain() {
				owed -= int(binary.BigEndian.Uint32(f.payload))
			}
			if owed < 0 || owed >= chunkSize {
				t.Fatalf("after round %d, %d bytes are owed", round, owed)
			}
		}
	})
}

func TestEachDirectionEndsByItself(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		first, second := p.Input(), p.Input()
		p.drain()
		_, _ = first.CloseWrite(), first.CloseWrite()
		if _, err := first.Write([]byte("x")); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("a write after CloseWrite: %v", err)
		}
		if sent := p.drain(); len(sent) != 1 || sent[0].kind != frameFinish {
			t.Errorf("CloseWrite sent %v", sent)
		}
		for _, c := range []*Stream{first, second} {
			p.say(data(c.number, "reply"), frame{kind: frameFinish, stream: c.number})
			if got, err := io.ReadAll(c); string(got) != "reply" || err != nil {
				t.Errorf("read %q, %v", got, err)
			}
		}
		if _, err := second.Write([]byte("x")); err != nil || cost(p.drain()) == 0 {
			t.Errorf("a write after the init's finish: %v", err)
		}
	})
}

func TestEveryWayToEndAWaitEndsIt(t *testing.T) {
	for want, end := range map[error]func(*peer, *Stream){
		os.ErrDeadlineExceeded: func(_ *peer, c *Stream) { _ = c.SetDeadline(time.Now().Add(time.Hour)) },
		net.ErrClosed:          func(_ *peer, c *Stream) { c.Close() },
		ErrEnded:               func(p *peer, _ *Stream) { p.conn.Close() },
		ErrNoSpace:             func(p *peer, c *Stream) { p.say(frame{frameClose, c.number, []byte{byte(ErrNoSpace)}}) },
	} {
		withPeer(t, func(t *testing.T, p *peer) {
			c, ended := p.Input(), make(chan error)
			go func() { _, err := c.Read(make([]byte, 1)); ended <- err }()
			go func() { _, err := c.Write(make([]byte, 2*window)); ended <- err }()
			synctest.Wait()
			end(p, c)
			if first, second := <-ended, <-ended; !errors.Is(first, want) || !errors.Is(second, want) {
				t.Errorf("got %v and %v, want %v", first, second, want)
			}
		})
	}
}

func TestADeadlineCanBeLifted(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		c := p.Input()
		p.say(data(c.number, "x"))
		_ = c.SetReadDeadline(time.Now())
		_, late := c.Read(make([]byte, 1))
		_ = c.SetReadDeadline(time.Time{})
		if n, err := c.Read(make([]byte, 1)); !errors.Is(late, os.ErrDeadlineExceeded) || n != 1 || err != nil {
			t.Errorf("got %v, and then %d, %v", late, n, err)
		}
	})
}

func TestARelayKeepsTheOrderAndLeavesLaterChunksToTheNext(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		inbox, got, reader := p.NewInbox(), "", make(chan struct{})
		stdout, stderr := p.Output(inbox), p.Output(inbox)
		deliver := func(from *Stream, chunk []byte) {
			<-reader
			got += map[*Stream]string{stdout: "out:", stderr: "err:"}[from] + string(chunk)
		}
		stop := inbox.Relay(deliver)
		p.say(data(stdout.number, "a "), data(stderr.number, "b "), data(stdout.number, "c "))
		delivered := stop()
		p.say(data(stderr.number, "d "))
		close(reader)
		if <-delivered; got != "out:a err:b out:c " {
			t.Errorf("the first relay gave %q", got)
		}
		got = ""
		p.Close()
		if <-inbox.Relay(deliver)(); got != "err:d " {
			t.Errorf("the second relay gave %q", got)
		}
	})
}

func TestOrdersThatAreNeverAnsweredHoldNothing(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		p.Snapshot()
		p.NoteProcesses()
		p.KillAll()
		orders := p.drain()
		for _, order := range orders {
			p.say(fullChunks(order.stream, 1)...)
		}
		if len(orders) != 3 || len(p.streams) > 0 || p.Err() != nil {
			t.Errorf("%d orders left %d streams: %v", len(orders), len(p.streams), p.Err())
		}
	})
}

func TestConnectionsAreCappedAndSoAreTheUnreadRefusals(t *testing.T) {
	withPeer(t, func(t *testing.T, p *peer) {
		p.Listen(func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		opens := func(from, count int) (said []byte) {
			for i := range count {
				said = frame{kind: frameOpen, stream: uint32(2 * (from + i))}.appendTo(said)
			}
			return said
		}
		p.drain()
		if p.sayBytes(opens(1, maxServing+10)); p.serving != maxServing || len(p.drain()) != 10 {
			t.Errorf("%d connections are served", p.serving)
		}
		if p.sayBytes(opens(maxServing+11, maxQueued/headerSize+100_000)); !errors.Is(p.Err(), ErrProtocol) {
			t.Errorf("with nobody reading: %v", p.Err())
		}
	})
}
