package testprog

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// serve runs a web server until the end of the test, and returns its URL once it answers /ready.
// The server gets the socket as descriptor 3, so nothing can take the port in between.
func serve(t testing.TB, cmd *exec.Cmd, socket *os.File, addr string) string {
	t.Helper()
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // Kill would leave nginx's worker behind
	cmd.WaitDelay = 10 * time.Second
	cmd.Stderr = t.Output()
	cmd.ExtraFiles = []*os.File{socket}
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
		t.Fatalf("%s did not start: %v", cmd.Path, err)
	}
	resp.Body.Close()
	return url
}

func writeConf(t testing.TB, dir, text string) (path string) {
	t.Helper()
	path = filepath.Join(dir, "server.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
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
