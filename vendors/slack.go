package vendors

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/polite/polite"
)

// Slack returns a policy for Slack's Web API and webhooks. Each token and method has pauses and
// limits of its own, and so has each channel for chat.postMessage. A 200 that says "ratelimited" is a throttle.
func Slack() polite.Policy { return polite.Policy{Inspect: inspectSlack, Key: slackScope} }

func slackScope(req *http.Request) string {
	args := req.URL.Query()
	readRequest(req, "x-www-form-urlencoded", func(body io.Reader) {
		text, _ := io.ReadAll(body)
		form, _ := url.ParseQuery(string(text)) // it keeps the pairs that it can read
		for name, values := range form {
			args[name] = values
		}
	})
	scope := req.URL.Path + " " + cmp.Or(req.Header.Get("Authorization"), args.Get("token"))
	if !strings.HasSuffix(req.URL.Path, "/chat.postMessage") {
		return scope
	}
	channel := args.Get("channel")
	readRequest(req, "json", func(body io.Reader) { channel = cmp.Or(decode[struct{ Channel string }](body).Channel, channel) })
	return scope + " " + channel
}

func inspectSlack(resp *http.Response, s *polite.Signal) {
	const longestError = 4 << 10
	if resp.StatusCode != http.StatusOK || !strings.Contains(resp.Header.Get("Content-Type"), "json") {
		return
	}
	switch decode[struct{ Error string }](io.LimitReader(textOf(resp), longestError)).Error {
	case "ratelimited", "rate_limited":
		s.Throttled, s.Unapplied, s.Wait = true, true, retryAfter(resp)
	}
}
