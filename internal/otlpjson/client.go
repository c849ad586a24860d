package otlpjson

import (
	"context"
	"io"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// A Client stands where the OTLP exporter expects a connection, and writes each batch
// of spans as one line, in one call. It serves one goroutine at a time.
type Client struct {
	w    io.Writer
	line []byte
}

// NewClient returns a client that writes to w.
func NewClient(w io.Writer) *Client { return &Client{w: w} }

// Start does nothing.
func (*Client) Start(context.Context) error { return nil }

// Stop closes the writer if that takes a context, as a rotating file does.
func (c *Client) Stop(ctx context.Context) error {
	if file, ok := c.w.(interface{ Close(context.Context) error }); ok {
		return file.Close(ctx)
	}
	return nil
}

// UploadTraces writes a line.
func (c *Client) UploadTraces(_ context.Context, batch []*tracepb.ResourceSpans) error {
	c.line = AppendLine(c.line[:0], batch)
	_, err := c.w.Write(c.line)
	return err
}
