package vendors_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testvendor"
	"github.com/polite/polite/vendors"
)

func TestSlackThrottleHoldsOneMethodOfOneToken(t *testing.T) {
	Play(t, vendors.Slack(), testvendor.Slack(20), func(r *Rig) {
		c := as(r)
		c.repeat(1, 20, "/api/users.list", "token=ann")
		wait := c.meanwhile("/api/users.list", "token=ann")
		c.wantPrompt("/api/users.info", "token=ann", testvendor.RTT)
		c.wantPrompt("/api/users.list", "token=bob", testvendor.RTT)
		as(r, "Authorization", "Bearer cy").wantPrompt("/api/users.list", "", testvendor.RTT)
		r.WantBetween("another call took", c.repeat(1, 1, "/api/users.list", "token=ann"), 58*Sec, 62*Sec)
		wait()
		wantRefusals(r, 1, 1)
	})
}

func TestSlackMessagesWaitOnlyForTheirChannel(t *testing.T) {
	for _, format := range []string{`{"text":"hi","channel":"C%d"}`, "text=hi&channel=C%d"} {
		Play(t, vendors.Slack(), testvendor.Slack(20), func(r *Rig) {
			c := as(r, "Authorization", "Bearer ann")
			c.repeat(1, 1, "/api/chat.postMessage", fmt.Sprintf(format, 1))
			defer c.meanwhile("/api/chat.postMessage", fmt.Sprintf(format, 1))()
			c.wantPrompt("/api/chat.postMessage", fmt.Sprintf(format, 2), testvendor.RTT)
			wantRefusals(r, 1, 1)
		})
	}
}

func TestSlackThrottleInA200IsRepeated(t *testing.T) {
	say := func(name string) Reply {
		return Status(200, "Content-Type", "application/json", "Retry-After", "4").With(`{"ok":false,"error":"` + name + `"}`)
	}
	Play(t, vendors.Slack(), Script(say("ratelimited"), OK, say("channel_not_found")), func(r *Rig) {
		r.WantBetween("the call took", as(r).repeat(1, 1, "/api/chat.update", "text=hi"), 4*Sec, 5*Sec)
		time.Sleep(Sec)
		as(r).wantFinal("/api/chat.update", "text=hi", 200, "channel_not_found")
	})
}

func channel(n int) string { return fmt.Sprintf("/api/channels/%d/messages", n) }

func TestDiscordChannelsKeepTheirOwnPace(t *testing.T) {
	Play(t, vendors.Discord(), testvendor.Discord{Global: 50}.Handler(), func(r *Rig) {
		took := as(r, "Authorization", "Bot a").job(16, 800, func(n int) (string, string) { return channel(n % 8), "{}" })
		r.WantBetween("the job took", took, 95*Sec, 109*Sec)
		wantRefusals(r, 0, 0)
	})
}

func TestDiscordSharedLimitHoldsOnlyItsChannel(t *testing.T) {
	mock := testvendor.Discord{Global: 50, Crowded: "1", CrowdedFor: 30200 * Ms}
	Play(t, vendors.Discord(), mock.Handler(), func(r *Rig) {
		bot := as(r, "Authorization", "Bot a")
		wait := bot.meanwhile(channel(1), "{}")
		bot.wantPrompt(channel(2), "{}", testvendor.RTT)
		wait()
		r.WantBetween("the crowded channel's call ended at", r.Now(), mock.CrowdedFor, 30800*Ms)
		wantRefusals(r, 1, 1)
	})
}

func TestDiscordGlobalLimitHoldsEveryRouteOfItsBot(t *testing.T) {
	spent := []string{"X-RateLimit-Bucket", "b", "X-RateLimit-Limit", "5", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset-After", "1"}
	other := Status(200, "X-RateLimit-Bucket", "b", "X-RateLimit-Limit", "5", "X-RateLimit-Remaining", "4", "X-RateLimit-Reset-After", "1")
	Play(t, vendors.Discord(), Script(other, Status(429, spent...).With(`{"retry_after":6.5,"global":true}`), other), func(r *Rig) {
		bot := as(r, "Authorization", "Bot a")
		bot.wantPrompt(channel(2), "{}", 0)
		defer bot.meanwhile(channel(1), "{}")()
		as(r, "Authorization", "Bot b").wantPrompt(channel(2), "{}", 0)
		r.WantBetween("another channel's call took", bot.repeat(1, 1, channel(2), "{}"), 6400*Ms, 7500*Ms)
	})
}

func TestDiscordGlobalLimitIsLearned(t *testing.T) {
	Play(t, vendors.Discord(), testvendor.Discord{Global: 50}.Handler(), func(r *Rig) {
		took := as(r, "Authorization", "Bot a").job(16, 5000, func(n int) (string, string) { return channel(n % 500), "{}" })
		r.WantBetween("the job took", took, 99*Sec, 125*Sec)
		wantRefusals(r, 1, 100)
	})
}
