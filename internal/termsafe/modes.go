package termsafe

// modeSet has one bit for each setting of the terminal that a program may change.
type modeSet uint32

const (
	altScreenWithCursor modeSet = 1 << iota
	altScreenCleared
	altScreen
	mouseClicks
	mouseDrags
	mouseMoves
	mouseEncoding
	focusEvents
	bracketedPaste
	cursorKeys
	keypad
	hiddenCursor
	cursorShape
	insertMode
	noAutowrap
	sideMargins
	lineDrawingG0
	lineDrawingG1
	shiftedToG1
	rendition
	scrollRegion

	allModes    = ^modeSet(0)
	reportModes = mouseClicks | mouseDrags | mouseMoves | focusEvents
	// cursorModes are saved and restored with the cursor, by some terminals at least.
	cursorModes    = noAutowrap | lineDrawingG0 | lineDrawingG1 | shiftedToG1 | rendition
	softResetModes = cursorModes | cursorKeys | keypad | hiddenCursor | cursorShape | insertMode | sideMargins | scrollRegion
)

// modes gives the sequence that takes each mode from its default, and the one
// that takes it back. They are undone in this order: leaving the alternate
// screen restores the cursor, which can change the later ones again.
//
// Left out are the modes that cannot be put back. Blinking, reverse video, the
// meta key and tab stops have defaults that the user chooses, and leaving
// origin mode moves the cursor.
var modes = []struct {
	mode    modeSet
	on, off string
}{
	{altScreenWithCursor, "\x1b[?1049h", "\x1b[?1049l"},
	{altScreenCleared, "\x1b[?1047h", "\x1b[?1047l"},
	{altScreen, "\x1b[?47h", "\x1b[?47l"},
	{mouseClicks, "\x1b[?1000h", "\x1b[?1000l"},
	{mouseDrags, "\x1b[?1002h", "\x1b[?1002l"},
	{mouseMoves, "\x1b[?1003h", "\x1b[?1003l"},
	{mouseEncoding, "\x1b[?1006h", "\x1b[?1006l"},
	{focusEvents, "\x1b[?1004h", "\x1b[?1004l"},
	{bracketedPaste, "\x1b[?2004h", "\x1b[?2004l"},
	{cursorKeys, "\x1b[?1h", "\x1b[?1l"},
	{keypad, "\x1b=", "\x1b>"},
	{hiddenCursor, "\x1b[?25l", "\x1b[?25h"},
	{insertMode, "\x1b[4h", "\x1b[4l"},
	{noAutowrap, "\x1b[?7l", "\x1b[?7h"},
	{sideMargins, "\x1b[?69h", "\x1b[?69l"},
	{lineDrawingG0, "\x1b(0", "\x1b(B"},
	{lineDrawingG1, "\x1b)0", "\x1b)B"},
	{shiftedToG1, "\x0e", "\x0f"},
}

// switchMode passes on sequence if it is in the table of modes. A program may
// only turn off what it turned on, so that the user's own modes stay.
func (s *Screen) switchMode(sequence string) {
	for _, m := range modes {
		switch {
		case sequence == m.on:
			s.emit(m.on)
			s.record(m.mode, true)
			if m.mode == altScreenWithCursor {
				s.cursorSaved()
			}
		case sequence == m.off && s.changed&m.mode != 0:
			s.emit(m.off)
			s.record(m.mode, false)
			if m.mode == altScreenWithCursor {
				s.cursorRestored()
			}
		}
	}
}

// Modes returns the sequences that turn on again the modes which the output has turned on.
func (s *Screen) Modes() (sequences string) {
	for _, m := range modes {
		if s.changed&m.mode != 0 {
			sequences += m.on
		}
	}
	return sequences
}

// setCursorShape takes 0 for the shape that the user has configured.
func (s *Screen) setCursorShape(shape int) {
	if shape != 0 || s.changed&cursorShape != 0 {
		s.emitCSI([]param{{value: shape}}, " q")
		s.record(cursorShape, shape != 0)
	}
}

func (s *Screen) record(mode modeSet, changed bool) {
	if changed {
		s.changed |= mode
		s.touched |= mode
	} else {
		s.changed &^= mode
	}
}

// Terminals differ in how many saved cursors they keep, and in which sequences
// share one. So a restore is taken to bring back all that was ever saved.
func (s *Screen) cursorSaved()    { s.saved |= s.changed & cursorModes }
func (s *Screen) cursorRestored() { s.changed |= s.saved }

// reset undoes the program's changes to the given modes.
func (s *Screen) reset(which modeSet) {
	for _, m := range modes {
		if which&m.mode != 0 {
			s.switchMode(m.off)
		}
	}
	if which&cursorShape != 0 {
		s.setCursorShape(0)
	}
	if which&s.changed&rendition != 0 {
		s.setRendition(nil)
	}
	if which&s.changed&scrollRegion != 0 {
		// Setting the region moves the cursor, so it is saved and restored.
		s.emit("\x1b7\x1b[r\x1b8")
		s.record(scrollRegion, false)
	} else if s.saved != 0 {
		// Replace the saved cursor, or a later restore would bring the modes back.
		s.emit("\x1b7")
	}
}
