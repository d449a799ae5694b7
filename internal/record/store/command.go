package store

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// LanguageCommand is the Language of a run that has Argv in place of Code.
const LanguageCommand = "command"

// SetCommand makes these the inputs of a command.
func (in *RunInputs) SetCommand(argv []string) {
	in.Language, in.Argv, in.RawArgv = LanguageCommand, argv, nil
	if slices.ContainsFunc(argv, func(argument string) bool { return !utf8.ValidString(argument) }) {
		for _, argument := range argv {
			in.RawArgv = append(in.RawArgv, []byte(argument))
		}
	}
}

// Command returns the exact arguments of a command, or nil for code.
func (in *RunInputs) Command() (argv []string) {
	if in.RawArgv == nil {
		return in.Argv
	}
	for _, argument := range in.RawArgv {
		argv = append(argv, string(argument))
	}
	return argv
}

// Text is the code, or else the command with each argument quoted that is more than a plain word.
func (in *RunInputs) Text() string {
	if in.Argv == nil {
		return in.Code
	}
	words := slices.Clone(in.Command())
	for i, word := range words {
		if quoted := strconv.Quote(word); word == "" || strings.Contains(word, " ") || len(quoted) > len(word)+2 {
			words[i] = quoted
		}
	}
	return strings.Join(words, " ")
}

// shortArgv keeps about the first thousand characters of a command.
func shortArgv(argv []string) (short []string) {
	left := 1000
	for _, argument := range argv {
		if characters := []rune(argument); len(characters) > left {
			return append(short, string(characters[:max(left, 0)])+"...")
		}
		short, left = append(short, strings.ToValidUTF8(argument, "\ufffd")), left-utf8.RuneCountInString(argument)-1
	}
	return short
}
