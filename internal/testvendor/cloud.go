package testvendor

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/polite/polite/internal/testserver"
)

// Google serves Gemini, which counts for each model, under /v1/models/. Under any other path it is an older API, which refuses with a 403.
func Google(perMinute, perDay int) testserver.Handler {
	counts := windows{}
	return func(h testserver.Hit) testserver.Reply {
		model, _, _ := strings.Cut(h.Path, ":")
		if !strings.HasPrefix(model, "/v1/models/") {
			if left, _ := counts.take("", h.At, max(perMinute/60, 1), time.Second); left < 0 {
				return JSON(403, `{"error":{"code":403,"errors":[{"domain":"usageLimits","reason":"userRateLimitExceeded"}]}}`)
			}
			return JSON(200, `{}`)
		}
		period := "Minute"
		left, reset := counts.take(model, h.At, perMinute, time.Minute)
		if left >= 0 {
			if left, _ = counts.take(model+" daily", h.At, perDay, 24*time.Hour); left >= 0 {
				return JSON(200, `{}`)
			}
			period = "Day" // whose retryDelay is no more than a minute either
		}
		return JSON(429, fmt.Sprintf(`{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","details":[`+
			`{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaId":"GenerateRequestsPer%sPerProjectPerModel"}]},`+
			`{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"%.3fs"}]}}`, period, reset.Seconds()+0.0005))
	}
}

// AWS is DynamoDB for requests with an X-Amz-Target, and S3 for others. Reads, writes and S3 each have
// a bucket of a second's requests. A batch writes ten items, or as many as there is room for.
func AWS(perSecond float64) testserver.Handler {
	counts := buckets{}
	return func(h testserver.Hit) testserver.Reply {
		_, operation, isDynamo := strings.Cut(h.Header.Get("X-Amz-Target"), ".")
		b := counts.get(fmt.Sprint(isDynamo, strings.Contains(operation, "Get")), h.At, perSecond, perSecond)
		status, body := 200, `{}`
		switch ok := b.take(1); {
		case !ok && !isDynamo:
			return testserver.Status(503, "Content-Type", "application/xml").After(RTT).
				With(`<?xml version="1.0" encoding="UTF-8"?><Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>`)
		case !ok:
			status, body = 400, `{"__type":"com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException","message":"Throughput exceeded"}`
		case operation == "BatchWriteItem":
			if body = `{"UnprocessedItems":{}}`; !b.take(9) {
				b.level, body = 0, `{"UnprocessedItems":{"things":[{"DeleteRequest":{"Key":{"id":{"S":"1"}}}}]}}`
			}
		}
		checksum := fmt.Sprint(crc32.ChecksumIEEE([]byte(body)))
		return testserver.Status(status, "Content-Type", "application/x-amz-json-1.0", "X-Amz-Crc32", checksum).With(body).After(RTT)
	}
}
