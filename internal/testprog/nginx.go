package testprog

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// It writes only under its prefix, so that any user can run it.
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
	%s
	server {
		listen %s;
		location = /ready { return 204; }
		location / { %s }
	}
}
`

// Nginx starts nginx on a loopback port until the end of the test, and returns its URL.
// It answers 200 within a limit_req of rate requests a second and burst, and 429 beyond it.
func Nginx(t testing.TB, rate, burst int) string {
	t.Helper()
	return limitReq(t, rate, burst, "limit_req_status 429;")
}

// Nginx503 is like [Nginx], but refuses as nginx does by default: with a bare 503.
func Nginx503(t testing.TB, rate, burst int) string {
	t.Helper()
	return limitReq(t, rate, burst, "")
}

// NginxConn starts nginx in front of the URL backend. Beyond a limit_conn of conns requests at once, it answers a bare 503.
func NginxConn(t testing.TB, conns int, backend string) string {
	t.Helper()
	return nginx(t, "limit_conn_zone $binary_remote_addr zone=all:1m;", fmt.Sprintf("limit_conn all %d; proxy_pass %s;", conns, backend))
}

func limitReq(t testing.TB, rate, burst int, status string) string {
	t.Helper()
	// The page is empty_gif because "return" would answer before limit_req is asked.
	return nginx(t, fmt.Sprintf("limit_req_zone $binary_remote_addr zone=all:1m rate=%dr/s;", rate),
		fmt.Sprintf("limit_req zone=all burst=%d nodelay; %s empty_gif;", burst, status))
}

func nginx(t testing.TB, zone, location string) string {
	t.Helper()
	program, dir := Find(t, "nginx"), t.TempDir()
	socket, addr := listen(t)
	conf := writeConf(t, dir, fmt.Sprintf(nginxConf, zone, addr, location))
	cmd := exec.CommandContext(t.Context(), program, "-p", dir, "-c", conf, "-e", "stderr")
	cmd.Env = append(os.Environ(), "NGINX=3;") // nginx adopts the descriptors that this lists
	return serve(t, cmd, socket, addr)
}
