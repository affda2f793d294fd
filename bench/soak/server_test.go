package soak

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

const (
	pieces     = 5 // of a body, each the call's ID
	retryAfter = time.Second
)

type connKey struct{}

// startHost starts a server of HTTP/2 over TLS, or of plain HTTP/1.1.
func (s *soak) startHost(http2 bool) *host {
	h := &host{soak: s, attempts: map[string]*attempt{}, serving: map[*attempt]int{}}
	h.server = httptest.NewUnstartedServer(h)
	config := h.server.Config
	config.ErrorLog = log.New(io.Discard, "", 0)
	config.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }
	config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.serverConns.Add(1)
		case http.StateClosed:
			s.serverConns.Add(-1)
		}
	}
	if h.server.EnableHTTP2 = http2; http2 {
		h.server.StartTLS()
	} else {
		h.server.Start()
	}
	s.t.Cleanup(func() {
		h.server.CloseClientConnections()
		h.server.Close()
	})
	return h
}

// faults are what a server does with one request in 25 each.
var faults = [25]string{"reset", "abort", "stall", "stall in body", "reset in body", "drip", "slow", "goaway", "throttle", "503"}

func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a := h.arrive(r.Header.Get(attemptHeader))
	if a == nil {
		return
	}
	defer h.depart(a)
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	fault := faults[rand.N(len(faults))]
	if fault != "" {
		h.count(r.Proto + " " + fault)
	}
	// All other faults strike after the work is done, which is the worst case.
	if r.Method == http.MethodPost && fault != "throttle" {
		if h.count("POSTs applied"); a.call.applied.Add(1) > 1 {
			h.errorf("a POST was applied twice")
		}
	}

	switch fault {
	case "reset":
		reset(r)
	case "abort": // RST_STREAM, or an orderly close
		panic(http.ErrAbortHandler)
	case "stall":
		sleep(r, time.Hour)
	case "slow":
		sleep(r, phaseTimeout-10*time.Millisecond+rand.N(20*time.Millisecond)) // to race the timeout
	case "goaway": // which is what the HTTP/2 server makes of this header
		w.Header().Set("Connection", "close")
	case "throttle":
		h.throttle(a)
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case "503":
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	for range pieces {
		_, _ = io.WriteString(w, r.Header.Get(callHeader))
		switch fault {
		case "drip":
			_ = http.NewResponseController(w).Flush()
			sleep(r, rand.N(phaseTimeout))
		case "stall in body":
			_ = http.NewResponseController(w).Flush()
			sleep(r, time.Hour)
		case "reset in body":
			_ = http.NewResponseController(w).Flush()
			reset(r)
		}
	}
}

// sleep ends the handler if the client leaves first.
func sleep(r *http.Request, d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.Context().Done():
		panic(http.ErrAbortHandler)
	}
}

// reset ends the handler with a TCP reset, which takes the connection's other streams with it.
func reset(r *http.Request) {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	conn.Close()
	panic(http.ErrAbortHandler)
}
