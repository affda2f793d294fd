// Package prometheus shows, in its example, how to serve a polite client's metrics to
// Prometheus. It is in this module so that the exporter stays out of the library's go.mod.
package prometheus
