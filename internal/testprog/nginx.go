package testprog

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// It writes only under its prefix, so that any user can run it.
// The page is empty_gif because "return" would answer before limit_req is asked.
const nginxConf = `
daemon off;
pid nginx.pid;
error_log stderr crit;
events {}
http {
	access_log off;
	client_body_temp_path tmp;
	fastcgi_temp_path tmp;
	proxy_temp_path tmp;
	scgi_temp_path tmp;
	uwsgi_temp_path tmp;
	limit_req_zone $binary_remote_addr zone=all:1m rate=%dr/s;
	limit_req_status 429;
	server {
		listen %s;
		location = /ready { return 204; }
		location / { limit_req zone=all burst=%d nodelay; empty_gif; }
	}
}
`

// Nginx starts nginx on a loopback port until the end of the test, and returns its URL.
// It answers 200 within a limit_req of rate requests a second and burst, and 429 beyond it.
func Nginx(t testing.TB, rate, burst int) string {
	t.Helper()
	program, dir := Find(t, "nginx"), t.TempDir()
	socket, addr := listen(t)
	conf := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(conf, fmt.Appendf(nil, nginxConf, rate, addr, burst), 0o600); err != nil {
		t.Fatal(err)
	}

	cmd := exec.CommandContext(t.Context(), program, "-p", dir, "-c", conf, "-e", "stderr")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // Kill would leave its worker behind
	cmd.WaitDelay = 10 * time.Second
	cmd.Stderr = t.Output()
	// nginx adopts the descriptors that $NGINX lists, so nothing can take the port in between.
	cmd.ExtraFiles, cmd.Env = []*os.File{socket}, append(os.Environ(), "NGINX=3;")
	err := cmd.Start()
	_ = socket.Close()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has stopped it

	url := "http://" + addr
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second}
	resp, err := client.Get(url + "/ready")
	if err != nil {
		t.Fatalf("nginx did not start: %v", err)
	}
	resp.Body.Close()
	return url
}

// listen returns a listening loopback socket to hand to a child, and its address.
func listen(t testing.TB) (*os.File, string) {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	socket, err := l.File()
	if err != nil {
		t.Fatal(err)
	}
	return socket, l.Addr().String()
}
