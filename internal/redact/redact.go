// Package redact keeps a request's secrets out of error messages.
package redact

import (
	"net/http"
	"regexp"
	"strings"
)

var (
	urlUserinfo = regexp.MustCompile(`://[^/?#\s"]*@`)
	urlQuery    = regexp.MustCompile(`(/[^?\s"]*)\?[^\s"]+`)
)

// minSecret is the length from which a value is taken out of a message wherever
// it stands. Shorter ones, such as "1" or "gzip", would match by accident.
const minSecret = 6

// Error returns err, or a stand-in that matches it if its text quotes a URL's
// userinfo or query or one of req's header values, as a base transport's may.
func Error(err error, req *http.Request) error {
	if err == nil {
		return nil
	}
	full := err.Error()
	text := urlUserinfo.ReplaceAllString(urlQuery.ReplaceAllString(full, "$1"), "://")
	hide := func(secret string) {
		if len(secret) >= minSecret {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	password, _ := req.URL.User.Password()
	hide(req.URL.RawQuery)
	hide(password)
	hide(req.URL.User.Username())
	for _, fields := range []map[string][]string{req.Header, req.URL.Query()} {
		for _, values := range fields {
			for _, v := range values {
				hide(v)
				for _, word := range strings.FieldsFunc(v, func(r rune) bool { return strings.ContainsRune(` ,;="`, r) }) {
					hide(word) // a token without its scheme, or one cookie's value
				}
			}
		}
	}
	if text == full {
		return err
	}
	return &redactedError{text, err}
}

// A redactedError has a cleaned text, and matches the original in errors.Is and errors.As.
type redactedError struct {
	text     string
	original error
}

func (e *redactedError) Error() string { return e.text }

// Unwrap returns a list, which errors.Unwrap does not follow, so that code that prints a chain of causes stops here.
func (e *redactedError) Unwrap() []error { return []error{e.original} }
