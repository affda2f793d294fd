// Package testserver is a recording server for tests. It is a RoundTripper and
// needs no socket, so it runs inside testing/synctest.
package testserver

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Hit is one request as the server saw it.
type Hit struct {
	N                  int           // from 1, in order of arrival
	At                 time.Duration // since New
	Host, Method, Path string
	Header             http.Header
	Body               string
	Reply              Reply // what it got; zero while the handler decides
}

// A Reply is the server's answer. The zero value is an immediate 200 without a body.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	Delay  time.Duration // before the headers, unless the request's context ends first
	Err    error         // returned in place of a response
}

// Status returns a reply with the given status and header names and values.
func Status(code int, header ...string) Reply {
	r := Reply{Status: code, Header: http.Header{}}
	for pair := range slices.Chunk(header, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

// After returns r with a delay.
func (r Reply) After(d time.Duration) Reply {
	r.Delay = d
	return r
}

// With returns r with a body.
func (r Reply) With(body string) Reply {
	r.Body = body
	return r
}

// A Handler decides a reply. The server runs one at a time.
type Handler func(Hit) Reply

// Always gives every request the same reply.
func Always(r Reply) Handler { return func(Hit) Reply { return r } }

// Script gives the replies in turn, and the last one from then on.
func Script(replies ...Reply) Handler {
	return func(h Hit) Reply { return replies[min(h.N, len(replies))-1] }
}

// A Server records requests and answers them.
type Server struct {
	handler Handler
	start   time.Time

	mu         sync.Mutex
	hits       []Hit
	open, peak int
}

// New returns a server whose clock starts now.
func New(h Handler) *Server { return &Server{handler: h, start: time.Now()} }

// Now returns the time since New.
func (s *Server) Now() time.Duration { return time.Since(s.start) }

// Hits returns the requests so far.
func (s *Server) Hits() []Hit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.hits)
}

// Open returns how many requests are being served, bodies included, and the most there have been.
func (s *Server) Open() (now, peak int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open, s.peak
}

// RoundTrip implements [http.RoundTripper].
func (s *Server) RoundTrip(req *http.Request) (*http.Response, error) {
	hit := Hit{Host: req.URL.Host, Method: req.Method, Path: req.URL.Path, Header: req.Header}
	if req.Body != nil {
		data, err := io.ReadAll(req.Body)
		_ = req.Body.Close()
		if err != nil {
			return nil, err
		}
		hit.Body = string(data)
	}
	ctx := req.Context()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	reply := s.record(hit)
	end := sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open--
	})
	if reply.Delay > 0 {
		select {
		case <-time.After(reply.Delay):
		case <-ctx.Done():
			reply.Err = context.Cause(ctx)
		}
	}
	if reply.Err != nil {
		end()
		return nil, reply.Err
	}
	resp := &http.Response{
		StatusCode: reply.Status, Header: reply.Header.Clone(), Request: req,
		Body: http.NoBody, ContentLength: int64(len(reply.Body)), ProtoMajor: 1, ProtoMinor: 1,
	}
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	if reply.Body == "" {
		end()
	} else {
		resp.Body = &body{strings.NewReader(reply.Body), end}
	}
	return resp, nil
}

func (s *Server) record(hit Hit) Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	hit.N, hit.At = len(s.hits)+1, s.Now()
	hit.Reply = s.handler(hit)
	hit.Reply.Status = cmp.Or(hit.Reply.Status, http.StatusOK)
	s.hits = append(s.hits, hit)
	s.open++
	s.peak = max(s.peak, s.open)
	return hit.Reply
}

type body struct {
	text *strings.Reader
	end  func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.text.Read(p)
	if err != nil {
		b.end()
	}
	return n, err
}

func (b *body) Close() error {
	b.end()
	return nil
}
