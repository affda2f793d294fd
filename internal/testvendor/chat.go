package testvendor

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/polite/polite/internal/testserver"
)

// Slack allows each token so many calls a minute to each method, and a message a second to each channel.
// It says nothing until it refuses.
func Slack(perMinute int) testserver.Handler {
	counts := windows{}
	return func(h testserver.Hit) testserver.Reply {
		form, _ := url.ParseQuery(h.Body)
		name, limit, length := cmp.Or(h.Header.Get("Authorization"), form.Get("token"))+h.Path, perMinute, time.Minute
		if h.Path == "/api/chat.postMessage" {
			name, limit, length = name+form.Get("channel")+parse[struct{ Channel string }](h).Channel, 1, time.Second
		}
		if left, reset := counts.take(name, h.At, limit, length); left < 0 {
			return JSON(429, `{"ok":false,"error":"ratelimited"}`, "Retry-After", wholeSeconds(reset))
		}
		return JSON(200, `{"ok":true}`)
	}
}

// Discord serves /api/channels/ID/messages. It allows each token five requests to a channel in five seconds.
type Discord struct {
	Global int // a token's requests in a second
	// Crowded is a channel whose limit, which all bots share, is spent for the first CrowdedFor.
	Crowded    string
	CrowdedFor time.Duration
}

// Handler returns a new server's handler.
func (d Discord) Handler() testserver.Handler {
	counts := windows{}
	refusal := func(scope string, wait time.Duration, header ...string) testserver.Reply {
		body := fmt.Sprintf(`{"message":"You are being rate limited.","retry_after":%.3f,"global":%t}`, wait.Seconds()+0.0005, scope == "global")
		return JSON(429, body, append(header, "Retry-After", wholeSeconds(wait), "X-RateLimit-Scope", scope)...)
	}
	return func(h testserver.Hit) testserver.Reply {
		token := h.Header.Get("Authorization")
		if left, reset := counts.take(token, h.At, d.Global, time.Second); left < 0 {
			return refusal("global", reset, "X-RateLimit-Global", "true")
		}
		channel, _, _ := strings.Cut(strings.TrimPrefix(h.Path, "/api/channels/"), "/")
		left, reset := counts.take(token+" "+channel, h.At, 5, 5*time.Second)
		header := []string{
			"X-RateLimit-Bucket", "abcd1234", "X-RateLimit-Limit", "5", "X-RateLimit-Remaining", fmt.Sprint(max(left, 0)),
			"X-RateLimit-Reset-After", fmt.Sprintf("%.3f", reset.Seconds()),
		}
		switch {
		case left < 0:
			return refusal("user", reset, header...)
		case channel == d.Crowded && h.At < d.CrowdedFor:
			return refusal("shared", d.CrowdedFor-h.At, header...)
		}
		return JSON(200, `{}`, header...)
	}
}
