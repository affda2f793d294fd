package deadline_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

// A frameReply is how a raw HTTP/2 server answers a whole request.
type frameReply func(f *h2.Framer, stream uint32)

func resetWith(code h2.ErrCode) frameReply {
	return func(f *h2.Framer, stream uint32) { _ = f.WriteRSTStream(stream, code) }
}

func goAway(f *h2.Framer, _ uint32) { _ = f.WriteGoAway(0, h2.ErrCodeNo, nil) }

func sayNothing(*h2.Framer, uint32) {}

func sayOK(f *h2.Framer, stream uint32) {
	const status200 = 0x88 // in HPACK's static table
	_ = f.WriteHeaders(h2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true})
}

// overFrames runs a story against a raw HTTP/2 server, which is given the numbers of the request and of its connection.
func overFrames(t *testing.T, answer func(request, conn int64) frameReply, story func(*Wire)) {
	synctest.Test(t, func(t *testing.T) {
		var only http.Protocols
		only.SetUnencryptedHTTP2(true)
		w := &Wire{T: t, URL: Site}
		serve := func(c net.Conn, number int64) {
			f := h2.NewFramer(c, c)
			_, _ = io.CopyN(io.Discard, c, int64(len(h2.ClientPreface)))
			replies := make(chan func(), 100) // a pipe has no buffer, so the reader must not write
			defer close(replies)
			go func() {
				_ = f.WriteSettings()
				_ = f.WriteWindowUpdate(0, 1<<20)
				for write := range replies {
					write()
				}
			}()
			for {
				frame, err := f.ReadFrame()
				if err != nil {
					return
				}
				if last, ok := frame.(interface{ StreamEnded() bool }); ok && last.StreamEnded() {
					reply, stream := answer(w.Requests.Add(1), number), frame.Header().StreamID
					replies <- func() { time.Sleep(RTT); reply(f, stream) }
				}
			}
		}
		w.Base = &http.Transport{Protocols: &only, DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			context.AfterFunc(t.Context(), func() { far.Close() })
			go serve(far, w.Conns.Add(1))
			return near, nil
		}}
		t.Cleanup(func() { time.Sleep(time.Hour) })
		story(w)
	})
}

var postBodies = map[string]string{"no body": "", "small body": "pay", "large body": strings.Repeat("pay", 15_000)}

func TestAnAttemptMakesOneResendAtMost(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]frameReply{"PROTOCOL_ERROR": resetWith(h2.ErrCodeProtocol), "GOAWAY": goAway, "REFUSED_STREAM": resetWith(h2.ErrCodeRefusedStream)} {
		storm := func(request, _ int64) frameReply {
			if request > 50 {
				return sayOK
			}
			return reply
		}
		for size, body := range postBodies {
			for _, method := range []string{http.MethodPost, http.MethodPut} {
				t.Run(name+"/"+method+"/"+size, func(t *testing.T) {
					overFrames(t, storm, func(w *Wire) {
						_, err := FetchAll(w.Client(polite.Policy{Rate: 1, Retry: Once}), w.Request(method, "/", strings.NewReader(body)))
						if n := w.Requests.Load(); err == nil || n != 2 {
							w.Errorf("the server saw %d requests and the error is %v, want 2 and an error", n, err)
						}
					})
				})
			}
		}
	}
}

func TestPostIsRepeatedOnlyIfShownToBeUnprocessed(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		reply frameReply
		want  int64
	}{
		"PROTOCOL_ERROR": {resetWith(h2.ErrCodeProtocol), 2},
		"GOAWAY":         {goAway, 6},
		"REFUSED_STREAM": {resetWith(h2.ErrCodeRefusedStream), 6},
	} {
		fiveTimes := func(request, _ int64) frameReply {
			if request > 5 {
				return sayOK
			}
			return tt.reply
		}
		for size, body := range postBodies {
			t.Run(name+"/"+size, func(t *testing.T) {
				overFrames(t, fiveTimes, func(w *Wire) {
					transport, began := polite.Must(polite.NewTransport(w.Base, polite.Config{Default: polite.Policy{Rate: 0.1}})), time.Now()
					_, err := FetchAll(transport.Client(), w.Post(strings.NewReader(body)))
					attempts, took := transport.Stats().Total.Attempts, time.Since(began)
					if n := w.Requests.Load(); n != tt.want || (err == nil) != (n > 5) || attempts != n/2 || took < time.Duration(attempts-1)*10*Sec {
						w.Errorf("%d requests in %d attempts and %v, error %v; want %d, two to an attempt, at the set rate", n, attempts, took, err, tt.want)
					}
				})
			})
		}
	}
}

func TestStaleConnectionsCostTwoRequestsAndLoseNoCall(t *testing.T) {
	t.Parallel()
	const stale = 30
	var served sync.Map // connections that have had a request
	dropsOnReuse := func(rw http.ResponseWriter, req *http.Request) {
		conn := req.Context().Value(ServerConnKey{}).(net.Conn)
		if _, again := served.LoadOrStore(conn, true); again && req.ProtoMajor == 1 {
			conn.Close()
			return
		}
		time.Sleep(Sec)
	}
	OverPipes(t, dropsOnReuse, func(w *Wire) {
		if w.Base.Protocols.HTTP1() {
			w.Base.MaxIdleConnsPerHost = stale
			var wg sync.WaitGroup
			for range stale {
				wg.Go(func() { w.WantBody(&http.Client{Transport: w.Base}, w.Get("/"), "") })
			}
			wg.Wait()
			w.WantBody(w.Client(polite.Policy{}), w.Get("/"), "")
			w.WantSeen(stale+3, stale+1)
		}
	})
}

func TestBaseMayMakeSeveralRequestsForOneAttempt(t *testing.T) {
	t.Parallel()
	OverPipes(t, ServeHello, func(w *Wire) {
		thrice := BaseFunc(func(req *http.Request) (*http.Response, error) {
			for range 2 { // as for a challenge and a token
				if _, err := FetchAll(&http.Client{Transport: w.Base}, w.Get("/").WithContext(req.Context())); err != nil {
					return nil, err
				}
			}
			return w.Base.RoundTrip(req)
		})
		client := polite.Must(polite.Wrap(&http.Client{Transport: thrice}, polite.Config{}))
		w.WantBody(client, w.Post(strings.NewReader("pay")), "hello")
		w.WantSeen(3, 1)
	})
}

func TestRetryAfterATimeoutLeavesASilentConnection(t *testing.T) {
	t.Parallel()
	firstGoesSilent := func(request, conn int64) frameReply {
		if conn == 1 && request > 1 {
			return sayNothing
		}
		return sayOK
	}
	for _, callers := range []int64{1, 5} {
		overFrames(t, firstGoesSilent, func(w *Wire) {
			client := w.Client(polite.Policy{Retry: polite.Retry{Attempts: 2}, Breaker: polite.Breaker{Failures: polite.Off}})
			w.WantBody(client, w.Get("/").WithContext(w.Context()), "")
			var wg sync.WaitGroup
			for range callers {
				wg.Go(func() {
					if _, err := FetchAll(client, w.Get("/").WithContext(w.Context())); err != nil {
						w.Error(err)
					}
				})
				time.Sleep(Sec)
			}
			wg.Wait()
			w.WantSeen(1+2*callers, 2)
		})
	}
}

func TestTimeoutOfOneStreamCutsNoOther(t *testing.T) {
	t.Parallel()
	serve := func(rw http.ResponseWriter, req *http.Request) {
		time.Sleep(5 * time.Minute)
		ServeHello(rw, req)
	}
	OverPipes(t, serve, func(w *Wire) {
		client := w.Client(polite.Policy{Retry: Once, Timeout: polite.Timeouts{Header: 10 * time.Minute}})
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { w.WantBody(client, w.Post(nil), "hello") })
		time.Sleep(Sec)
		hasty := w.Get("/")
		_, err := FetchAll(client, hasty.WithContext(polite.WithOverride(hasty.Context(), polite.Override{Timeout: polite.Timeouts{Header: Sec}})))
		w.WantTimeout(err, "Header")
		if time.Sleep(Sec); w.Requests.Load() != 2 {
			w.Errorf("the server saw %d requests, want 2", w.Requests.Load())
		}
	})
}

func TestWaitForThePoolIsNoConnectTimeout(t *testing.T) {
	t.Parallel()
	slow := func(rw http.ResponseWriter, req *http.Request) {
		time.Sleep(40 * Sec)
		ServeEcho(rw, req)
	}
	OverPipes(t, slow, func(w *Wire) {
		w.Base.MaxConnsPerHost = 5
		client := polite.Must(polite.Wrap(&http.Client{Transport: BaseFunc(w.Base.RoundTrip)}, polite.Config{Default: polite.Policy{Retry: Once}}))
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				if _, err := FetchAll(client, w.Request(http.MethodPut, "/", strings.NewReader("x"))); err != nil {
					w.Error(err)
				}
			})
		}
		wg.Wait()
	})
}

func TestDialerThatReportsNothingStillTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &Wire{T: t, URL: Site, Base: &http.Transport{MaxConnsPerHost: 5, DialContext: func(context.Context, string, string) (net.Conn, error) {
			<-t.Context().Done()
			return nil, net.ErrClosed
		}}}
		began := time.Now()
		_, err := FetchAll(w.Client(polite.Policy{Retry: Once}), w.Get("/"))
		if w.WantTimeout(err, "Connect"); time.Since(began) != 10*Sec {
			t.Errorf("cut after %v, want 10s", time.Since(began))
		}
	})
}

func TestStalledHandshakeEndsWithItsRequest(t *testing.T) {
	for host, want := range map[string]time.Duration{"other.test": 11 * Sec, "patient.test": 61 * Sec} {
		synctest.Test(t, func(t *testing.T) {
			closed := make(chan struct{})
			SwapDefaultTransport(t, &http.Transport{TLSHandshakeTimeout: 10 * Sec, DialContext: func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				t.Cleanup(func() { far.Close() })
				go func() {
					_, _ = io.Copy(io.Discard, far)
					close(closed)
				}()
				return near, nil
			}})
			client := polite.Must(polite.NewClient(polite.Config{
				Default: polite.Policy{Retry: Once},
				Hosts:   Hosts{"patient.test": {Timeout: polite.Timeouts{Connect: polite.Off}}},
			}))
			client.Timeout = time.Minute
			began := time.Now()
			if _, err := client.Get("https://" + host); err == nil || time.Since(began) != want-Sec {
				t.Errorf("%s: got %v after %v, want a timeout after %v", host, err, time.Since(began), want-Sec)
			}
			select {
			case <-closed:
			case <-time.After(Sec + Ms):
				t.Errorf("%s: the socket outlives its request", host)
			}
		})
	}
}

func TestProxysRefusalIsNotTheOriginsFailure(t *testing.T) {
	t.Parallel()
	for line, attempts := range map[string]int64{
		"407 Proxy Authentication Required": 1, "403 Forbidden": 1, "407 Who are you": 1, "407": 1,
		"503 Service Unavailable": 5, "504 Gateway Time-out": 5, "429 Too Many Requests": 5,
	} {
		t.Run(line, func(t *testing.T) {
			w := OverSocket(t, HTTP1, func(rw http.ResponseWriter, _ *http.Request) {
				conn, _, _ := http.NewResponseController(rw).Hijack()
				defer conn.Close()
				_, _ = fmt.Fprintf(conn, "HTTP/1.1 %s\r\nContent-Length: 0\r\n\r\n", line)
			})
			w.Base.Proxy = http.ProxyURL(w.Get("/").URL)
			w.URL = "https://origin.test"
			client := w.Client(polite.Policy{Breaker: polite.Breaker{Cooldown: time.Hour}})
			for range 6 {
				if _, err := FetchAll(client, w.Post(nil)); err == nil || errors.Is(err, polite.ErrCircuitOpen) {
					t.Fatalf("got %v, want the proxy's refusal", err)
				}
			}
			w.WantSeen(6*attempts, 6*attempts)
		})
	}
}

func TestBodyIsRewoundOnlyOnceTheBaseHasStoppedReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const text = "0123456789"
		file, bodies := strings.NewReader(text), make(chan string, 2)
		var reading atomic.Int32
		source := SourceFunc(func(p []byte) (int, error) {
			reading.Add(1)
			defer reading.Add(-1)
			time.Sleep(Sec)
			return file.Read(p[:1])
		})
		code := http.StatusServiceUnavailable
		base := BaseFunc(func(req *http.Request) (*http.Response, error) {
			go func() { // as net/http does, it goes on sending after an early response
				body, _ := io.ReadAll(req.Body)
				req.Body.Close()
				bodies <- string(body)
			}()
			time.Sleep(2500 * Ms)
			if code == http.StatusOK {
				time.Sleep(time.Minute)
			}
			defer func() { code = http.StatusOK }()
			return &http.Response{StatusCode: code}, nil
		})
		req := polite.Must(http.NewRequest(http.MethodPut, Site, source))
		req.GetBody = func() (io.ReadCloser, error) {
			if reading.Load() > 0 {
				t.Error("GetBody was called during a read")
			}
			_, err := file.Seek(0, io.SeekStart)
			return io.NopCloser(source), err
		}
		polite.Must(polite.Must(polite.NewTransport(base, polite.Config{})).RoundTrip(req))
		if <-bodies; <-bodies != text {
			t.Error("the retry did not carry the whole body")
		}
	})
}
