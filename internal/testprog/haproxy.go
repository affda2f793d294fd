package testprog

import (
	"fmt"
	"os/exec"
	"testing"
)

const haproxyConf = `
global
	maxconn 200
	nbthread 1
listen site
	mode http
	bind fd@3
	monitor-uri /ready
	timeout connect 30s
	timeout client 30s
	timeout server 30s
	timeout queue 5ms
	server only %s maxconn %d
`

// HAProxy starts HAProxy on a loopback port until the end of the test, and returns its URL. It passes up to conns
// requests at once to the address backend. A further one waits 5 ms for a place, and then gets a bare 503.
func HAProxy(t testing.TB, conns int, backend string) string {
	t.Helper()
	program := Find(t, "haproxy")
	conf := writeConf(t, t.TempDir(), fmt.Sprintf(haproxyConf, backend, conns))
	socket, addr := listen(t)
	return serve(t, exec.CommandContext(t.Context(), program, "-db", "-f", conf), socket, addr)
}
