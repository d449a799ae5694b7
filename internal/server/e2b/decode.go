package e2b

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
)

// maxMessage bounds a JSON body, and one message of a stream.
const maxMessage = 16 << 20

// decode refuses unknown fields, so that no option of a newer SDK is ignored in silence. Empty text leaves into as it is.
func decode(text []byte, into any) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil
	} else if !json.Valid(text) {
		return refuse(http.StatusBadRequest, "the message is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return refuse(http.StatusBadRequest, "the field %.100q cannot be a %.40s", wrong.Field, wrong.Value)
	} else if err != nil {
		return refuse(http.StatusBadRequest, "Glovebox cannot take the message: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func readBody(r *http.Request, into any) error {
	text, err := io.ReadAll(io.LimitReader(r.Body, maxMessage+1))
	if err != nil {
		return err
	} else if len(text) > maxMessage {
		return refuse(http.StatusRequestEntityTooLarge, "the body is larger than %d MiB", maxMessage>>20)
	}
	return decode(text, into)
}
