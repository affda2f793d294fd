package sdk

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testvendor"
	"github.com/polite/polite/vendors"
)

// These tests give each SDK a client whose base is a mock in this process, on a simulated clock.

// share has workers share calls, all of which must succeed, and returns how long that took.
func share(r *testrig.Rig, workers, calls int, call func(n int) error) time.Duration {
	began := time.Now()
	var wg sync.WaitGroup
	var next, lost atomic.Int64
	for range workers {
		wg.Go(func() {
			for n := int(next.Add(1)); n <= calls; n = int(next.Add(1)) {
				if err := call(n); err != nil && lost.Add(1) == 1 {
					r.Errorf("call %d: %v", n, err)
				}
			}
		})
	}
	wg.Wait()
	return time.Since(began)
}

func wantRefused(r *testrig.Rig, status, most int) {
	r.Helper()
	if r.Logf("%d of %d attempts refused, in %v", r.Count(status), len(r.Hits()), r.Now()); r.Count(status) > most {
		r.Errorf("want %d refused at most", most)
	}
}

func mockedGitHub(r *testrig.Rig, opts ...github.ClientOptionsFunc) *github.Client {
	url := testrig.Site + "/"
	return polite.Must(newGitHub(r.Client, append(opts, github.WithURLs(&url, &url), github.WithAuthToken("test"))...))
}

func TestGoGitHubSearchesBesideCore(t *testing.T) {
	mock := testvendor.GitHub{Core: 5000, Search: 30}
	testrig.Play(t, vendors.GitHub(), mock.Handler(), func(r *testrig.Rig) {
		// Otherwise the SDK fails a call by itself once it has seen a quota spent.
		sdk := mockedGitHub(r, github.WithDisableRateLimitCheck())
		var wg sync.WaitGroup
		wg.Go(func() {
			took := share(r, 4, 90, func(int) error {
				_, _, err := sdk.Search.Issues(r.Context(), "bug", nil)
				return err
			})
			r.WantBetween("the searches took", took, 2*time.Minute, 2*time.Minute+10*time.Second)
		})
		took := share(r, 4, 2000, func(int) error {
			_, _, err := sdk.Users.Get(r.Context(), "someone")
			return err
		})
		r.WantBetween("core took", took, 0, 2000/4*testvendor.RTT+time.Second)
		wg.Wait()
		wantRefused(r, http.StatusForbidden, 0)
	})
}

func TestGoGitHubWritesPastASecondaryLimit(t *testing.T) {
	mock := testvendor.GitHub{Core: 5000, Writes: 20}
	testrig.Play(t, vendors.GitHub(), mock.Handler(), func(r *testrig.Rig) {
		sdk := mockedGitHub(r)
		share(r, 1, 50, func(int) error {
			_, _, err := sdk.Repositories.Create(r.Context(), "", github.CreateRepositoryRequest{Name: "thing"})
			return err
		})
		if wantRefused(r, http.StatusForbidden, 2); r.Count(http.StatusOK) != 50 {
			r.Errorf("%d writes were made, want 50", r.Count(http.StatusOK))
		}
	})
}

func TestOpenAIGoKeepsEachModelsTokens(t *testing.T) {
	models := map[string]float64{"large": 90_000, "small": 300_000}
	testrig.Play(t, vendors.OpenAI(), testvendor.OpenAI(models), func(r *testrig.Rig) {
		const calls, meanTokens = 600, 1800
		sdk := newOpenAI(r.Client, openaiAt("https://site.test/v1/")...)
		var wg sync.WaitGroup
		for model, perMinute := range models {
			wg.Go(func() {
				took := share(r, 30, calls, func(n int) error {
					params := chat
					params.Model, params.MaxCompletionTokens = model, openai.Int(int64(300+n*7%4*1000))
					return only(sdk.Chat.Completions.New(r.Context(), params))
				})
				ideal := time.Duration((calls*meanTokens/perMinute - 1) * float64(time.Minute))
				r.WantBetween(model+" took", took, ideal, ideal*10/9)
			})
		}
		wg.Wait()
		wantRefused(r, http.StatusTooManyRequests, 2*calls/50)
	})
}

func TestOpenAIGoLearnsAtOnceThatTheCreditIsGone(t *testing.T) {
	testrig.Play(t, vendors.OpenAI(), testvendor.OpenAI(nil), func(r *testrig.Rig) {
		sdk := newOpenAI(r.Client, option.WithBaseURL("https://site.test/v1/"), option.WithAPIKey(testvendor.BrokeKey))
		err := only(sdk.Chat.Completions.New(r.Context(), chat))
		if e, ok := errors.AsType[*openai.Error](err); !ok || e.Code != "insufficient_quota" || r.Now() > testvendor.RTT {
			r.Errorf("got %v after %v, want the SDK's own error after one round trip", err, r.Now())
		}
	})
}

func TestAWSSDKKeepsWithinATablesThroughput(t *testing.T) {
	const perSecond, calls = 50, 5000
	testrig.Play(t, vendors.AWS(), testvendor.AWS(perSecond), func(r *testrig.Rig) {
		sdk := dynamodb.NewFromConfig(awsAt(awsClient(r.Client), testrig.Site))
		key := map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "1"}}
		took := share(r, 16, calls, func(int) error {
			return only(sdk.PutItem(r.Context(), &dynamodb.PutItemInput{TableName: aws.String("things"), Item: key}))
		})
		const ideal = (calls/perSecond - 1) * time.Second
		r.WantBetween("the writes took", took, ideal, ideal*100/85)
		wantRefused(r, http.StatusBadRequest, calls*3/100)
		if got := r.Hits()[0].Header.Get("Authorization"); !strings.Contains(got, "Signature=") || len(r.Transport.Stats().Buckets) != 1 {
			r.Errorf("the signatures, such as %q, should count as one credential: %+v", got, r.Transport.Stats().Buckets)
		}
	})
}
