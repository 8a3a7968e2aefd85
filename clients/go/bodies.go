package replaystate

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
)

// readAndClose allocates once if the length is known. Otherwise that is zero or negative.
func readAndClose(body io.ReadCloser, length int64) ([]byte, error) {
	defer body.Close()
	all := bytes.NewBuffer(make([]byte, 0, min(max(length, 0), maxMessageBytes)+bytes.MinRead))
	_, err := all.ReadFrom(body)
	return all.Bytes(), err
}

// buffer reads the body, and leaves it for the application to read again.
func buffer(response *http.Response) ([]byte, error) {
	body, err := readAndClose(response.Body, response.ContentLength)
	response.Body = reader(body)
	return body, err
}

func rewrite(response *http.Response, body []byte) {
	response.Body, response.ContentLength = reader(body), int64(len(body))
	response.TransferEncoding = nil
	response.Header.Set("Content-Length", strconv.Itoa(len(body)))
}

func reader(body []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(body)) }
