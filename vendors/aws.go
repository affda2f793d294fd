package vendors

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/polite/polite"
)

// AWS returns a policy for AWS's APIs. An error with one of the names for a throttle is one, whatever its status, and a
// DynamoDB batch that is partly unprocessed causes a short wait. Each operation of a JSON API has pauses and limits of its own.
func AWS() polite.Policy { return polite.Policy{Inspect: inspectAWS, Key: awsOperation} }

// unprocessedWait is the first step of the backoff that DynamoDB asks for.
const unprocessedWait = 50 * time.Millisecond

func awsOperation(req *http.Request) string { return req.Header.Get("X-Amz-Target") }

func inspectAWS(resp *http.Response, s *polite.Signal) {
	if resp.StatusCode < http.StatusBadRequest {
		if resp.Request != nil && strings.HasPrefix(awsOperation(resp.Request), "DynamoDB_20120810.Batch") {
			left := decode[struct{ UnprocessedItems, UnprocessedKeys map[string]json.RawMessage }](textOf(resp))
			if len(left.UnprocessedItems)+len(left.UnprocessedKeys) > 0 {
				s.Wait = unprocessedWait
			}
		}
		return
	}
	switch awsErrorName(resp) {
	case "Throttling", "ThrottlingException", "ThrottledException", "RequestThrottled", "RequestThrottledException",
		"TooManyRequestsException", "ProvisionedThroughputExceededException", "RequestLimitExceeded", "BandwidthLimitExceeded",
		"LimitExceededException", "SlowDown", "PriorRequestNotComplete", "EC2ThrottledException":
		s.Throttled, s.Unapplied = true, true
	case "ServiceQuotaExceededException":
		s.Final = true
	}
}

// awsErrorName finds the name wherever the service's protocol puts it, and strips what may surround it.
func awsErrorName(resp *http.Response) string {
	name := cmp.Or(resp.Header.Get("X-Amzn-Errortype"), resp.Header.Get("X-Amzn-Query-Error"))
	switch {
	case name != "":
	case strings.Contains(resp.Header.Get("Content-Type"), "json"):
		body := decode[struct {
			Type string `json:"__type"`
			Code string
		}](textOf(resp))
		name = cmp.Or(body.Type, body.Code)
	default:
		name = firstXMLCode(textOf(resp))
	}
	if end := strings.IndexAny(name, ":;"); end >= 0 {
		name = name[:end]
	}
	return name[strings.LastIndexByte(name, '#')+1:]
}

// firstXMLCode returns the text of the first Code element, whose depth differs between services.
func firstXMLCode(r io.Reader) (code string) {
	for d := xml.NewDecoder(r); ; {
		token, err := d.Token()
		if err != nil {
			return ""
		}
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "Code" && d.DecodeElement(&code, &start) == nil {
			return code
		}
	}
}
