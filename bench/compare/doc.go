// Package compare puts polite and the clients of package rivals through the
// same scenarios, and prints what the server saw as a Markdown table:
//
//	go test -v ./compare
//
// POLITE_LONG=1 adds the 1 GiB upload, for which the rivals need over 2 GiB of
// memory, and TestNginxRow, which takes real time. This draws the README's picture:
//
//	go test ./compare -run Arrivals -picture ../../docs/arrivals.png
package compare
