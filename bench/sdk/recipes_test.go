package sdk

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/go-resty/resty/v2"
	"github.com/gocolly/colly/v2"
	"github.com/google/go-github/v93/github"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stripe/stripe-go/v85"
	"golang.org/x/oauth2"

	"github.com/polite/polite"
)

func newGitHub(client *http.Client, opts ...github.ClientOptionsFunc) (*github.Client, error) {
	return github.NewClient(append(opts, github.WithHTTPClient(client))...)
}

func newOpenAI(client *http.Client, opts ...option.RequestOption) openai.Client {
	return openai.NewClient(append(opts, option.WithHTTPClient(client), option.WithMaxRetries(0))...)
}

func repeatable(ctx context.Context) context.Context {
	return polite.WithOverride(ctx, polite.Override{Idempotent: true})
}

func newStripe(client *http.Client, key string, cfg stripe.BackendConfig) *stripe.Client {
	cfg.HTTPClient, cfg.MaxNetworkRetries = client, stripe.Int64(0)
	return stripe.NewClient(key, stripe.WithBackends(stripe.NewBackendsWithConfig(&cfg)))
}

// awsClient returns a value for aws.Config.HTTPClient.
func awsClient(client *http.Client) aws.HTTPClient {
	return smithyhttp.ClientDoFunc(func(req *http.Request) (*http.Response, error) {
		once := polite.WithOverride(req.Context(), polite.Override{Attempts: 1})
		return client.Transport.RoundTrip(req.WithContext(once))
	})
}

func newCollector(client *http.Client, opts ...colly.CollectorOption) *colly.Collector {
	c := colly.NewCollector(opts...)
	c.WithTransport(client.Transport)
	c.SetRequestTimeout(0)
	return c
}

func newResty(client *http.Client) *resty.Client {
	return resty.New().SetTransport(client.Transport)
}

func newOAuth2(ctx context.Context, conf *oauth2.Config, token *oauth2.Token, cfg polite.Config) (*http.Client, error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: 30 * time.Second})
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.MaxIdleConnsPerHost = 100 // as many as Concurrency
	return polite.Wrap(&http.Client{Transport: &oauth2.Transport{Base: base, Source: conf.TokenSource(ctx, token)}}, cfg)
}

// unlessTokenRefused is a value for Retry.Check.
func unlessTokenRefused(ctx context.Context, resp *http.Response, err error) (bool, error) {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		resp, err = refusal.Response, nil
	}
	return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
}

func fromRetryable(old *retryablehttp.Client) (*http.Client, error) {
	return polite.Wrap(old.HTTPClient, polite.Config{Default: polite.Policy{Retry: polite.FromRetryableHTTP(old)}})
}
