// Package peek lets a hook read the start of a response's body, and puts it back.
package peek

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// maxBytes is how much of a body a hook may read.
	maxBytes = 64 << 10
	// patience is how long it may wait for a body of unknown length that may be a stream.
	patience = 250 * time.Millisecond
)

// streamMarks are found in the media types of streams.
var streamMarks = []string{"event-stream", "eventstream", "ndjson", "jsonl", "json-seq", "stream+", "stream=", "grpc", "x-mixed-replace"}

var errStream = errors.New("polite: the body is slow to come and may be a stream, so a hook cannot wait for it")

// At shows resp to look. The body of a good stream is shown as empty.
func At(resp *http.Response, look func(*http.Response)) {
	shown := *resp
	good, stream := resp.StatusCode < 400, isStream(resp)
	if resp.Body == http.NoBody || good && stream {
		shown.Body = http.NoBody
		look(&shown)
		return
	}
	var seen bytes.Buffer
	rest := &reader{body: resp.Body}
	if (good || stream) && resp.ContentLength < 0 {
		rest.giveUpAt = time.Now().Add(patience)
	}
	shown.Body = io.NopCloser(io.TeeReader(io.LimitReader(rest, maxBytes), &seen))
	look(&shown)
	if rest.giveUpAt = (time.Time{}); seen.Len() > 0 || rest.pending != nil || rest.err != nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(&seen, rest), rest.body}
	}
}

func isStream(resp *http.Response) bool {
	tunnel := resp.StatusCode == http.StatusSwitchingProtocols || resp.Request != nil && resp.Request.Method == http.MethodConnect
	kind := strings.ToLower(resp.Header.Get("Content-Type"))
	return tunnel || slices.ContainsFunc(streamMarks, func(mark string) bool { return strings.Contains(kind, mark) })
}

// A reader reads a body, and can give up on a read without losing what it brings.
type reader struct {
	body     io.ReadCloser
	giveUpAt time.Time  // zero: never
	pending  chan chunk // of a read that is under way
	chunk               // what has been read and not returned
}

type chunk struct {
	data []byte
	err  error
}

func (r *reader) Read(p []byte) (n int, err error) {
	if len(r.data) == 0 && r.err == nil {
		if r.pending == nil && r.giveUpAt.IsZero() {
			n, r.err = r.body.Read(p)
			return n, r.err
		}
		if !r.await() {
			return 0, errStream
		}
	}
	n = copy(p, r.data)
	if r.data = r.data[n:]; len(r.data) == 0 {
		err = r.err
	}
	return n, err
}

// await reads a chunk on another goroutine, and reports whether it came in time.
func (r *reader) await() bool {
	if r.pending == nil {
		r.pending = make(chan chunk, 1)
		go func(done chan<- chunk) {
			data := make([]byte, 8<<10)
			n, err := r.body.Read(data)
			done <- chunk{data[:n], err}
		}(r.pending)
	}
	var late <-chan time.Time
	if !r.giveUpAt.IsZero() {
		late = time.After(time.Until(r.giveUpAt))
	}
	select {
	case r.chunk = <-r.pending:
		r.pending = nil
		return true
	case <-late:
		return false
	}
}
