package replaystate

import (
	"regexp"
	"sync/atomic"
)

// A token is the tenant token, as the value of "authorization".
type token struct {
	file   string
	header atomic.Value
}

var oneWord = regexp.MustCompile(`^[!-~]+$`)

func (c Config) token() (*token, error) {
	text, t := c.Token, &token{file: c.TokenFile}
	if text == "" && t.file == "" {
		text, t.file = environment("TOKEN"), environment("TOKEN_FILE")
	}
	switch {
	case text != "":
		t.file = ""
		return t, t.set(text)
	case t.file != "":
		return t, t.reload()
	}
	return nil, misconfigured(
		"no token: give Token or TokenFile, or set REPLAYSTATE_TOKEN or REPLAYSTATE_TOKEN_FILE")
}

func (t *token) get() string { return t.header.Load().(string) }

func (t *token) set(text string) error {
	if text = trim(text); !oneWord.MatchString(text) {
		return misconfigured("the token must be one word of printable ASCII")
	}
	t.header.Store("Bearer " + text)
	return nil
}

// reload reads the file again, since a mounted secret changes when the token is rotated.
func (t *token) reload() error {
	if t.file == "" {
		return nil
	}
	text, err := readText(t.file)
	if err != nil {
		return err
	}
	return t.set(text)
}
