package vendors

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

const (
	bytesPerToken = 4
	// A string that starts with so much unbroken ASCII is an encoded file, whose length says little of its tokens.
	unbrokenRun = 1024
	fileTokens  = 1000
)

// modelOf returns the model that a request's JSON names.
func modelOf(req *http.Request) (model string) {
	readRequest(req, "json", func(body io.Reader) { model = decode[struct{ Model string }](body).Model })
	return model
}

// promptTokens estimates the tokens in a request's JSON from its strings.
func promptTokens(req *http.Request) int64 {
	var size int64
	readRequest(req, "json", func(body io.Reader) {
		for d := json.NewDecoder(body); ; {
			token, err := d.Token()
			if err != nil {
				return
			}
			if s, ok := token.(string); ok {
				size += textSize(s)
			}
		}
	})
	return (size + bytesPerToken - 1) / bytesPerToken
}

func textSize(s string) int64 {
	if len(s) > fileTokens*bytesPerToken && !strings.ContainsFunc(s[:unbrokenRun], func(c rune) bool { return c <= ' ' || c > '~' }) {
		return fileTokens * bytesPerToken
	}
	return int64(len(s))
}
