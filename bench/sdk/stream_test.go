package sdk

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/polite/polite"
)

func TestOpenAIEventsArriveOneByOne(t *testing.T) {
	words := []string{"one", "two", "three"}
	received := make(chan struct{}, len(words))
	srv := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if n == 1 {
			fail(w, http.StatusTooManyRequests, "slow down")
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, word := range words {
			_, _ = fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%q}}]}\n\n", word)
			w.(http.Flusher).Flush()
			select { // a client that buffers the stream never gets further
			case <-received:
			case <-r.Context().Done():
			}
		}
		_, _ = fmt.Fprint(w, "data: [DONE]\n\n")
	})
	transport := polite.Must(polite.NewTransport(nil, quick()))
	sdk := newOpenAI(transport.Client(), openaiAt(srv.url)...)

	stream := sdk.Chat.Completions.NewStreaming(bounded(t), chat)
	for _, want := range words {
		if !stream.Next() {
			t.Fatalf("the stream ended before %q: %v", want, stream.Err())
		}
		if got := stream.Current().Choices[0].Delta.Content; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if n := transport.Stats().Total.InFlight; n != 1 {
			t.Errorf("an open stream holds %d slots, want 1", n)
		}
		received <- struct{}{}
	}
	if stream.Next() || stream.Err() != nil || stream.Close() != nil {
		t.Errorf("the stream did not end cleanly: %v", stream.Err())
	}
	if n := transport.Stats().Total.InFlight; n != 0 {
		t.Errorf("a closed stream holds %d slots", n)
	}
	srv.wantHits(t, 2)
}

func TestWebSocketOutlivesTimeoutsAndHoldsNoSlot(t *testing.T) {
	const timeout = 2 * time.Second // ample for a handshake on a busy machine
	ctx := bounded(t)
	srv := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		if n == 1 {
			unavailable(n, w, r)
			return
		}
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // Dial reports it
		}
		defer func() { _ = conn.CloseNow() }()
		if kind, message, err := conn.Read(ctx); err == nil {
			_ = conn.Write(ctx, kind, message)
		}
	})
	cfg := quick()
	cfg.Default.Concurrency = 1
	cfg.Default.Timeout = polite.Timeouts{Read: timeout, Write: timeout, Attempt: timeout, Total: timeout}
	client := polite.Must(polite.NewClient(cfg))

	var conns [2]*websocket.Conn
	for i := range conns {
		conn, _, err := websocket.Dial(ctx, srv.url, &websocket.DialOptions{HTTPClient: client})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.CloseNow() }()
		conns[i] = conn
	}
	time.Sleep(timeout + timeout/4)
	for _, conn := range conns {
		if err := conn.Write(ctx, websocket.MessageText, []byte("still here")); err != nil {
			t.Fatal(err)
		}
		if _, echo, err := conn.Read(ctx); string(echo) != "still here" {
			t.Errorf("got %q, %v, want the echo", echo, err)
		}
	}
	srv.wantHits(t, 3)
}
