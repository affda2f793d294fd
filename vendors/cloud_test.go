package vendors_test

import (
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testvendor"
	"github.com/polite/polite/vendors"
)

const pro, flash = "/v1/models/pro:generateContent", "/v1/models/flash:generateContent"

func TestGoogleWaitsAsItsBodySaysForOneModel(t *testing.T) {
	Play(t, vendors.Google(), testvendor.Google(5, 100), func(r *Rig) {
		c := as(r, "X-Goog-Api-Key", "key")
		c.repeat(1, 5, pro, "{}")
		wait := c.meanwhile(pro, "{}")
		c.wantPrompt(flash, "{}", testvendor.RTT)
		wait()
		r.WantBetween("the sixth call ended at", r.Now(), time.Minute, 61*Sec)
		wantRefusals(r, 1, 1)
	})
}

func TestGoogleDailyQuotaComesBackAtOnce(t *testing.T) {
	Play(t, vendors.Google(), testvendor.Google(100, 3), func(r *Rig) {
		as(r).repeat(1, 3, pro, "{}")
		as(r).wantFinal(pro, "{}", 429, "PerDay")
	})
}

func TestLimitsThatOnlyAnErrorsNameShowsAreLearned(t *testing.T) {
	for name, c := range map[string]struct {
		policy polite.Policy
		mock   func(Hit) Reply
		target string
	}{
		"Google's 403":   {vendors.Google(), testvendor.Google(1200, 0), ""},
		"DynamoDB's 400": {vendors.AWS(), testvendor.AWS(20), "DynamoDB_20120810.PutItem"},
		"S3's 503":       {vendors.AWS(), testvendor.AWS(20), ""},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, c.policy, c.mock, func(r *Rig) {
				r.WantBetween("the job took", as(r, "Authorization", "key", "X-Amz-Target", c.target).repeat(16, 3020, "/", "{}"), 149*Sec, 177*Sec)
				wantRefusals(r, 1, 90)
			})
		})
	}
}

func TestDynamoDBBatchThatIsPartlyDoneIsReturnedAndSlowsTheNext(t *testing.T) {
	Play(t, vendors.AWS(), testvendor.AWS(15), func(r *Rig) {
		batch := as(r, "X-Amz-Target", "DynamoDB_20120810.BatchWriteItem")
		batch.wantPrompt("/", "{}", testvendor.RTT)
		batch.wantFinal("/", "{}", 200, "DeleteRequest")
		r.WantBetween("the next batch took", batch.repeat(1, 1, "/", "{}"), testvendor.RTT+50*Ms, testvendor.RTT+60*Ms)
		as(r, "X-Amz-Target", "DynamoDB_20120810.GetItem").wantPrompt("/", "{}", testvendor.RTT)
	})
}

func TestErrorsAreReadInEachOfTheirForms(t *testing.T) {
	json := func(status int, body string) Reply {
		return Status(status, "Content-Type", "application/json").With(body)
	}
	for _, c := range []struct {
		policy   polite.Policy
		reply    Reply
		attempts int // of a POST
	}{
		{vendors.AWS(), Status(400, "X-Amzn-Errortype", "aws.api#ThrottlingException:http://internal.example/"), 2},
		{vendors.AWS(), Status(400, "X-Amzn-Query-Error", "Throttling;Sender"), 2},
		{vendors.AWS(), json(400, `{"code":"TooManyRequestsException"}`), 2},
		{vendors.AWS(), Status(503).With("<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>"), 2},
		{vendors.AWS(), json(400, `{"__type":"x#ValidationException","message":"ThrottlingException"}`), 1},
		{vendors.AWS(), json(429, `{"__type":"ServiceQuotaExceededException"}`), 1},
		{vendors.AWS(), Status(200).With("<Error><Code>SlowDown</Code></Error>"), 1}, // an object's content
		{vendors.Google(), json(403, `{"error":{"details":[{"reason":"RATE_LIMIT_EXCEEDED"}]}}`), 2},
		{vendors.Google(), json(403, `{"error":{"errors":[{"reason":"forbidden"}]}}`), 1},
		{vendors.Google(), json(429, `[{"error":{"details":[{"violations":[{"quotaId":"RequestsPerDay"}]}]}}]`), 1},
		{vendors.Google(), json(429, `{"error":{"details":[{"reason":"RATE_LIMIT_EXCEEDED","metadata":{"quota_limit":"defaultPerDayPerProject"}}]}}`), 1},
		{vendors.OpenAI(), json(429, `{"error":{"type":"billing","code":"project_spend_limit_exceeded"}}`), 1},
		{vendors.OpenAI(), json(429, `{"error":{"type":"insufficient_quota","code":429}}`), 1},
	} {
		Play(t, c.policy, Script(c.reply, OK), func(r *Rig) {
			if as(r).send("/", "{}"); len(r.Hits()) != c.attempts {
				r.Errorf("%+v: %d attempts, want %d", c.reply, len(r.Hits()), c.attempts)
			}
		})
	}
}
