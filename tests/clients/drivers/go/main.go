// The Go driver. tests/clients/driver.py describes the protocol.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"replaystate"
)

type object = map[string]any

type arguments struct {
	Mode                       replaystate.Mode
	TimeoutMs                  time.Duration `json:"timeout_ms"`
	CooldownMs                 time.Duration `json:"cooldown_ms"`
	GiveUpMs                   time.Duration `json:"give_up_ms"`
	FailingCallback            bool          `json:"failing_callback"`
	ResumeBytes                int           `json:"resume_bytes"`
	ThreadID                   string        `json:"thread_id"`
	Conns, Hosts               []string
	Stream                     int
	Method, URL, Body, Account string
	Headers                    map[string]string
	File, Identity             string
}

var (
	ctx    = context.Background()
	output sync.Mutex
	bodies sync.Map
	setup  sync.RWMutex
	hook   *replaystate.Hook
	client *replaystate.Client
)

func send(message object) {
	output.Lock()
	defer output.Unlock()
	json.NewEncoder(os.Stdout).Encode(message)
}

type warnings struct{}

func (warnings) Write(line []byte) (int, error) {
	send(object{"warning": string(line)})
	return len(line), nil
}

func start(a arguments) (_ object, err error) {
	hook, err = replaystate.NewHook(ctx, replaystate.HookConfig{
		Mode:            a.Mode,
		Timeout:         a.TimeoutMs * time.Millisecond,
		BreakerCooldown: a.CooldownMs * time.Millisecond,
		Logger:          slog.New(slog.NewTextHandler(warnings{}, nil)),
		OnEvent: func(e replaystate.Event) {
			send(object{"event": object{"kind": e.Kind, "thread": e.ThreadID, "cause": e.Cause,
				"url": e.Target.Url, "reasoning": e.Reasoning}})
			if a.FailingCallback {
				panic("the callback is broken")
			}
		},
	})
	return nil, err
}

func open(a arguments) (object, error) {
	ctx, cancel := context.WithTimeout(ctx, a.GiveUpMs*time.Millisecond)
	time.AfterFunc(time.Hour, cancel) // Only Close may end an abandoned stream.
	request, err := http.NewRequestWithContext(
		replaystate.WithThread(ctx, a.ThreadID), a.Method, a.URL, strings.NewReader(a.Body))
	if err != nil {
		return nil, err
	}
	for name, value := range a.Headers {
		request.Header.Set(name, value)
	}
	var sender http.Client
	if hook != nil {
		sender.Transport = hook.Transport(nil, a.Account)
	}
	response, err := sender.Do(request)
	if err != nil {
		return nil, err
	}
	bodies.Store(a.Stream, response.Body)
	return object{"status": response.StatusCode}, nil
}

func read(a arguments) (object, error) {
	body, _ := bodies.Load(a.Stream)
	chunk := make([]byte, 1<<20)
	n, err := io.ReadAtLeast(body.(io.Reader), chunk, 1)
	if err == io.EOF {
		err = nil
	}
	return object{"chunk": chunk[:n]}, err
}

func connect(a arguments) (_ object, err error) {
	config := replaystate.Config{Timeout: a.TimeoutMs * time.Millisecond, ResumeBytes: a.ResumeBytes}
	for _, address := range a.Conns {
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return nil, err
		}
		config.Conns = append(config.Conns, conn)
	}
	if a.Identity != "" {
		certificate, err := tls.X509KeyPair([]byte(a.Identity), []byte(a.Identity))
		if err != nil {
			return nil, err
		}
		config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	client, err = replaystate.NewClient(config)
	return nil, err
}

func call(a arguments) (object, error) {
	request, err := os.ReadFile(a.File)
	if err != nil {
		return nil, err
	}
	method := reflect.ValueOf(client).MethodByName(a.Method)
	in := []reflect.Value{reflect.ValueOf(ctx)}
	if method.Type().NumIn() == 2 {
		in = append(in, reflect.New(method.Type().In(1).Elem()))
		if err := proto.Unmarshal(request, in[1].Interface().(proto.Message)); err != nil {
			return nil, err
		}
	}
	out := method.Call(in)
	if err, failed := out[1].Interface().(error); failed {
		return nil, err
	}
	reply, err := proto.Marshal(out[0].Interface().(proto.Message))
	// The client must not depend on buffers that belong to its caller.
	for _, message := range append(in, out[0]) {
		if holder, ok := message.Interface().(interface{ GetRequest() []byte }); ok {
			clear(holder.GetRequest())
		}
	}
	return nil, errors.Join(err, os.WriteFile(a.File, reply, 0o600))
}

var operations = map[string]func(arguments) (object, error){
	"start": start, "open": open, "read": read, "connect": connect, "call": call, "resolve": resolve,
	"close": func(a arguments) (object, error) {
		body, _ := bodies.LoadAndDelete(a.Stream)
		return nil, body.(io.Closer).Close()
	},
	"tasks": func(arguments) (object, error) { return object{"count": runtime.NumGoroutine()}, nil },
	"stop": func(arguments) (object, error) {
		ctx, cancel := context.WithCancel(ctx)
		cancel() // As a program's is when it shuts down.
		hook.Close(ctx)
		return nil, nil
	},
}

func describe(err error) object {
	described := object{"kind": "Error", "reason": "", "message": err.Error()}
	for _, each := range []struct {
		name string
		kind error
	}{
		{"ConfigurationError", replaystate.ErrConfiguration},
		{"AuthenticationError", replaystate.ErrAuthentication},
		{"InvalidRequestError", replaystate.ErrInvalidRequest},
		{"RefusedError", replaystate.ErrRefused},
		{"LimitError", replaystate.ErrLimit},
		{"UnavailableError", replaystate.ErrUnavailable},
		{"DeadlineError", replaystate.ErrDeadline},
	} {
		if errors.Is(err, each.kind) {
			described["kind"] = each.name
		}
	}
	var failure *replaystate.Error
	if errors.As(err, &failure) {
		described["reason"], described["metadata"] = failure.Reason, failure.Metadata
	}
	return described
}

type command struct {
	ID   int
	Op   string
	Args arguments
}

func answer(c command) {
	lock := setup.RLocker()
	if c.Op == "start" || c.Op == "connect" {
		lock = &setup
	}
	lock.Lock()
	defer lock.Unlock()
	if result, err := operations[c.Op](c.Args); err != nil {
		send(object{"id": c.ID, "error": describe(err)})
	} else {
		send(object{"id": c.ID, "result": result})
	}
}

func main() {
	for input := json.NewDecoder(os.Stdin); ; {
		var c command
		if input.Decode(&c) != nil {
			return
		}
		go answer(c)
	}
}
