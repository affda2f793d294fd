package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ebs"
	ebstypes "github.com/aws/aws-sdk-go-v2/service/ebs/types"
	"github.com/gocolly/colly/v2"
	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"
	"golang.org/x/oauth2"

	"github.com/polite/polite"
)

// A driver makes one call to the server at url, with a new SDK client, so that
// whatever two calls know of each other they know through polite.
type driver func(ctx context.Context, client *http.Client, url string) error

// A scene is one way to use one SDK.
type scene struct {
	name     string
	call     driver
	build    func(polite.Config) (*http.Client, error) // nil is polite.NewClient
	message  func(error) string                        // the server's message, out of the SDK's own error type
	deadHits int                                       // what one call costs a dead host
	dropHits int                                       // the same if it drops connections, where that differs
}

var recipes = []scene{
	{name: "github", call: githubUser, deadHits: 5, message: field(func(e *github.ErrorResponse) string { return e.Message })},
	{name: "openai GET", call: openaiModel, deadHits: 5, message: openaiMessage},
	{name: "openai POST", call: openaiChat, deadHits: 1, message: openaiMessage},
	{name: "openai repeatable POST", call: openaiRepeatableChat, deadHits: 5, message: openaiMessage},
	{name: "stripe GET", call: stripeRetrieve, deadHits: 5, message: stripeMessage},
	{name: "stripe POST", call: stripeCreate, deadHits: 5, message: stripeMessage},
	{name: "aws GET", call: awsList, deadHits: 3, message: awsMessage},
	{name: "aws POST", call: awsStart, deadHits: 3, message: awsMessage},
	{name: "colly", call: collyVisit, deadHits: 5, message: ownMessage},
	{name: "resty", call: restyGet, deadHits: 5, message: ownMessage},
	{name: "oauth2", call: restyGet, build: withValidToken, deadHits: 5, message: ownMessage},
}

// retriesLeftOn hands the client over and changes nothing else.
var retriesLeftOn = []scene{
	{name: "openai GET, own retries", deadHits: 7, call: func(ctx context.Context, c *http.Client, url string) error {
		sdk := openai.NewClient(append(openaiAt(url), option.WithHTTPClient(c))...)
		return only(sdk.Models.Get(ctx, "m"))
	}},
	{name: "openai POST, own retries", deadHits: 3, call: func(ctx context.Context, c *http.Client, url string) error {
		sdk := openai.NewClient(append(openaiAt(url), option.WithHTTPClient(c))...)
		return only(sdk.Chat.Completions.New(ctx, chat))
	}},
	{name: "aws GET, own retries", deadHits: 7, call: func(ctx context.Context, c *http.Client, url string) error {
		return only(ebsAt(c, url).ListSnapshotBlocks(ctx, &ebs.ListSnapshotBlocksInput{SnapshotId: new("snap-1")}))
	}},
	{name: "aws POST, own retries", deadHits: 3, call: func(ctx context.Context, c *http.Client, url string) error {
		return only(ebsAt(c, url).StartSnapshot(ctx, &ebs.StartSnapshotInput{VolumeSize: new(int64(1))}))
	}},
	// Stripe does not mark its retries, so they multiply with ours. It makes none after an error that it can read.
	{name: "stripe POST, own retries", deadHits: 5, dropHits: 15, call: func(ctx context.Context, c *http.Client, url string) error {
		cfg := stripeAt(url)
		cfg.HTTPClient = c
		sdk := stripe.NewClient("sk_test", stripe.WithBackends(stripe.NewBackendsWithConfig(&cfg)))
		return only(sdk.V1Customers.Create(ctx, customer()))
	}},
}

func only[T any](_ T, err error) error { return err }

// field returns a function that reads from the E in an error's chain, if there is one.
func field[E error](read func(E) string) func(error) string {
	return func(err error) string {
		if e, ok := errors.AsType[E](err); ok {
			return read(e)
		}
		return ""
	}
}

var (
	openaiMessage = field(func(e *openai.Error) string { return e.Message })
	stripeMessage = field(func(e *stripe.Error) string { return e.Msg })
	awsMessage    = field((*ebstypes.InternalServerException).ErrorMessage)
	ownMessage    = field((*apiError).Error)
)

func githubUser(ctx context.Context, c *http.Client, url string) error {
	sdk, err := newGitHub(c, github.WithURLs(&url, &url), github.WithAuthToken("test"))
	if err == nil {
		_, _, err = sdk.Users.Get(ctx, "someone")
	}
	return err
}

var chat = openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hello")}}

func openaiAt(url string) []option.RequestOption {
	return []option.RequestOption{option.WithBaseURL(url), option.WithAPIKey("test")}
}

func openaiModel(ctx context.Context, c *http.Client, url string) error {
	sdk := newOpenAI(c, openaiAt(url)...)
	return only(sdk.Models.Get(ctx, "m"))
}

func openaiChat(ctx context.Context, c *http.Client, url string) error {
	sdk := newOpenAI(c, openaiAt(url)...)
	return only(sdk.Chat.Completions.New(ctx, chat))
}

func openaiRepeatableChat(ctx context.Context, c *http.Client, url string) error {
	return openaiChat(repeatable(ctx), c, url)
}

func stripeAt(url string) stripe.BackendConfig {
	return stripe.BackendConfig{URL: &url, EnableTelemetry: new(false), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull}}
}

func customer() *stripe.CustomerCreateParams {
	return &stripe.CustomerCreateParams{Name: new("someone")}
}

func stripeRetrieve(ctx context.Context, c *http.Client, url string) error {
	return only(newStripe(c, "sk_test", stripeAt(url)).V1Customers.Retrieve(ctx, "cus_1", nil))
}

func stripeCreate(ctx context.Context, c *http.Client, url string) error {
	return only(newStripe(c, "sk_test", stripeAt(url)).V1Customers.Create(ctx, customer()))
}

// ebsAt returns a client of EBS, a small service that has calls with and without a body.
func ebsAt(c aws.HTTPClient, url string) *ebs.Client {
	cfg := awsAt(c, url)
	// The SDK's standard retries, with shorter sleeps.
	cfg.Retryer = func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) }
	return ebs.NewFromConfig(cfg)
}

// awsAt builds the configuration by hand, since the default chain dials a metadata address.
func awsAt(c aws.HTTPClient, url string) aws.Config {
	return aws.Config{
		HTTPClient:   c,
		BaseEndpoint: &url,
		Region:       "us-east-1",
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		}),
	}
}

func awsList(ctx context.Context, c *http.Client, url string) error {
	return only(ebsAt(awsClient(c), url).ListSnapshotBlocks(ctx, &ebs.ListSnapshotBlocksInput{SnapshotId: new("snap-1")}))
}

func awsStart(ctx context.Context, c *http.Client, url string) error {
	return only(ebsAt(awsClient(c), url).StartSnapshot(ctx, &ebs.StartSnapshotInput{VolumeSize: new(int64(1))}))
}

// An apiError is a user's own error type, for the SDKs that have none for a status.
type apiError struct{ Message string }

func (e *apiError) Error() string { return e.Message }

func collyVisit(ctx context.Context, c *http.Client, url string) error {
	var failure error
	collector := newCollector(c, colly.StdlibContext(ctx))
	collector.OnError(func(resp *colly.Response, _ error) {
		if e := new(apiError); json.Unmarshal(resp.Body, e) == nil {
			failure = e
		}
	})
	err := collector.Visit(url)
	return errors.Join(err, failure)
}

func restyGet(ctx context.Context, c *http.Client, url string) error {
	resp, err := newResty(c).R().SetContext(ctx).SetError(&apiError{}).Get(url)
	if err == nil && resp.IsError() {
		return resp.Error().(*apiError)
	}
	return err
}

func withValidToken(cfg polite.Config) (*http.Client, error) {
	return newOAuth2(context.Background(), &oauth2.Config{}, &oauth2.Token{AccessToken: "test"}, cfg)
}
