package replaystate

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
)

// Config sets up a [Client]. The zero value reads the environment.
type Config struct {
	// Conns are the caller's connections, one for each replica. They stay open when the client
	// closes. Without any, the client connects to Addresses.
	Conns []*grpc.ClientConn
	// Addresses are HOST:PORT, where a DNS name may stand for several replicas. TLS is used unless
	// the host is a loopback address or the address starts with "http://". The default is
	// REPLAYSTATE_ADDRESS, separated by commas, and then 127.0.0.1:50051.
	Addresses []string
	// TLS holds private authorities or a client certificate for Addresses. Its RootCAs default to
	// those in REPLAYSTATE_CA_FILE, and then the public ones.
	TLS *tls.Config
	// Token is the tenant token. The default is REPLAYSTATE_TOKEN.
	Token string
	// TokenFile is a file that holds it. The default is REPLAYSTATE_TOKEN_FILE.
	TokenFile string
	// Timeout is the time that a call may take, retries included. The default is 10 s.
	Timeout time.Duration
	// ResumeBytes is the memory for recent requests, which lets Prepare send only what is new. It
	// holds restored state. The default is 128 MiB, and a negative value turns it off.
	ResumeBytes int
}

// An address is one entry of Config.Addresses.
type address struct {
	host, port string
	tls        *tls.Config
}

func (c Config) addresses() ([]address, error) {
	texts := c.Addresses
	if len(texts) == 0 {
		texts = strings.Split(cmp.Or(environment("ADDRESS"), "127.0.0.1"), ",")
	}
	settings, err := c.tls()
	if err != nil {
		return nil, err
	}
	var parsed []address
	for _, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		each, err := parseAddress(text, settings)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, each)
	}
	if len(parsed) == 0 {
		return nil, misconfigured("the list of addresses is empty")
	}
	return parsed, nil
}

func (c Config) tls() (*tls.Config, error) {
	file := environment("CA_FILE")
	if file == "" || (c.TLS != nil && c.TLS.RootCAs != nil) {
		return c.TLS, nil
	}
	pem, err := readText(file)
	if err != nil {
		return nil, err
	}
	settings := cmp.Or(c.TLS.Clone(), &tls.Config{})
	settings.RootCAs = x509.NewCertPool()
	if !settings.RootCAs.AppendCertsFromPEM([]byte(pem)) {
		return nil, misconfigured("%s holds no certificate", file)
	}
	return settings, nil
}

func parseAddress(text string, settings *tls.Config) (address, error) {
	full := text
	if !strings.Contains(text, "://") {
		full = "//" + text
	}
	u, err := url.Parse(full)
	if err == nil {
		_, err = strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16)
	}
	if err != nil || u.Hostname() == "" || len(u.Path) > 1 ||
		(u.Scheme != "" && u.Scheme != "http" && u.Scheme != "https") {
		return address{}, misconfigured(
			"an address is HOST:PORT, http://HOST:PORT or https://HOST:PORT, not %q", text)
	}
	parsed := address{host: strings.ToLower(u.Hostname()), port: cmp.Or(u.Port(), "50051")}
	if u.Scheme == "https" {
		parsed.port = cmp.Or(u.Port(), "443")
	}
	// The token and restored state leave the machine in the clear only on request.
	loopback := parsed.host == "localhost" || net.ParseIP(parsed.host).IsLoopback()
	if plain := u.Scheme == "http" || (u.Scheme == "" && settings == nil && loopback); !plain {
		parsed.tls = cmp.Or(settings, &tls.Config{})
	}
	return parsed, nil
}

func readText(file string) (string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return "", misconfigured("%w", err)
	}
	return trim(string(content)), nil
}

const byteOrderMark = "\ufeff"

func trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark)) }

func environment(name string) string { return trim(os.Getenv("REPLAYSTATE_" + name)) }
