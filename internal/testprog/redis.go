package testprog

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	clusterSlots = 16384
	redisPoll    = 10 * time.Millisecond
	redisStartup = 30 * time.Second
)

// A RedisServer is a redis-server that keeps no data on disk.
// Its methods are for the goroutine of the test that started it.
type RedisServer struct {
	Addr string // on 127.0.0.1

	t     testing.TB
	dir   string
	bus   string // the address at which the other nodes of a cluster reach it
	cmd   *exec.Cmd
	ended chan struct{}
}

// Redis starts a server on a loopback port until the end of the test.
func Redis(t testing.TB) *RedisServer {
	t.Helper()
	return newRedis(t, false)
}

// RedisCluster starts a cluster of three masters until the end of the test.
func RedisCluster(t testing.TB) []*RedisServer {
	t.Helper()
	nodes := []*RedisServer{newRedis(t, true), newRedis(t, true), newRedis(t, true)}
	for i, n := range nodes {
		n.must(fmt.Sprint("CLUSTER SET-CONFIG-EPOCH ", i+1))
		n.must(fmt.Sprint("CLUSTER ADDSLOTSRANGE ", i*clusterSlots/len(nodes), (i+1)*clusterSlots/len(nodes)-1))
		for _, other := range nodes[:i] {
			n.must("CLUSTER MEET 127.0.0.1 " + port(other.Addr) + " " + port(other.bus))
		}
	}
	for _, n := range nodes {
		if !n.await("CLUSTER INFO", "cluster_state:ok") {
			t.Fatal("the Redis cluster did not form")
		}
	}
	return nodes
}

func newRedis(t testing.TB, cluster bool) *RedisServer {
	t.Helper()
	r := &RedisServer{t: t, dir: t.TempDir()}
	t.Cleanup(r.Kill)
	for range 5 { // Redis cannot adopt a socket, so something may take a port first
		if r.Addr = freeAddr(t); cluster {
			r.bus = freeAddr(t)
		}
		if r.start() {
			return r
		}
	}
	t.Fatal("redis-server did not start")
	return nil
}

// Kill ends the server at once, with all its data.
func (r *RedisServer) Kill() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill()
		<-r.ended
	}
}

// Restart kills the server if it runs, and starts an empty one at the same address.
// A node rejoins its cluster, but refuses commands on keys for its first 2 seconds.
func (r *RedisServer) Restart() {
	r.t.Helper()
	for range 20 { // something may have borrowed the port
		if r.Kill(); r.start() {
			return
		}
		time.Sleep(10 * redisPoll)
	}
	r.t.Fatal("redis-server did not start again")
}

// Stop freezes the server: its connections stay open, and nothing answers.
func (r *RedisServer) Stop() { r.t.Helper(); r.signal("STOP") }

// Continue undoes Stop.
func (r *RedisServer) Continue() { r.t.Helper(); r.signal("CONT") }

// signal uses the shell's kill, since package syscall lacks these signals on Windows.
func (r *RedisServer) signal(name string) {
	r.t.Helper()
	if runtime.GOOS == "windows" {
		r.t.Skip("Windows has no SIG" + name)
	}
	if out, err := exec.Command("sh", "-c", fmt.Sprint("kill -", name, " ", r.cmd.Process.Pid)).CombinedOutput(); err != nil {
		r.t.Fatalf("kill -%s: %v: %s", name, err, out)
	}
}

func (r *RedisServer) start() bool {
	r.t.Helper()
	cmd := exec.Command(Find(r.t, "redis-server"), "--bind", "127.0.0.1", "--port", port(r.Addr),
		"--dir", r.dir, "--save", "", "--appendonly", "no", "--loglevel", "warning")
	if r.bus != "" {
		cmd.Args = append(cmd.Args, "--cluster-enabled", "yes", "--cluster-port", port(r.bus))
	}
	var log strings.Builder
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	ended := make(chan struct{})
	r.cmd, r.ended = cmd, ended
	go func() { _ = cmd.Wait(); close(ended) }()
	if r.await("INFO server", "process_id:"+strconv.Itoa(cmd.Process.Pid)+"\r") {
		return true
	}
	r.Kill()
	r.t.Logf("redis-server: %s", &log)
	return false
}

// await reports whether the reply to a command comes to contain want.
func (r *RedisServer) await(command, want string) bool {
	for end := time.Now().Add(redisStartup); time.Now().Before(end); {
		select {
		case <-r.ended:
			return false
		case <-time.After(redisPoll):
			if strings.Contains(r.ask(command), want) {
				return true
			}
		}
	}
	return false
}

func (r *RedisServer) must(command string) {
	r.t.Helper()
	if reply := r.ask(command); reply != "+OK\r\n+OK\r\n" {
		r.t.Fatalf("%s: %s", command, reply)
	}
}

// ask returns the raw replies to a command and to QUIT, or what went wrong.
// It spares every test that imports this package the building of a Redis client.
func (r *RedisServer) ask(command string) string {
	conn, err := net.Dial("tcp", r.Addr)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	_, _ = io.WriteString(conn, command+"\r\nQUIT\r\n")
	reply, err := io.ReadAll(conn)
	if err != nil {
		return err.Error()
	}
	return string(reply)
}

func freeAddr(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	return l.Addr().String()
}

func port(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }
