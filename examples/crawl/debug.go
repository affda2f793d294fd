package main

import (
	"cmp"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/politedebug"
)

// serveDebug serves the status page at addr, if there is one, until stop is called.
func serveDebug(addr string, transport *polite.Transport, logger *log.Logger) (stop func(), err error) {
	if addr == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", onLoopback(addr))
	if err != nil {
		return nil, fmt.Errorf("-debug needs a free port, such as 6060 or localhost:6060: %w", err)
	}
	server := &http.Server{Handler: politedebug.Handler(transport), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	logger.Printf("status page at http://%s/", listener.Addr())
	return func() { _ = server.Close() }, nil
}

// onLoopback completes an address without a host, which to net.Listen would mean every interface.
func onLoopback(addr string) string {
	if !strings.Contains(addr, ":") {
		addr = ":" + addr
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return addr // for net.Listen to explain
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
}
