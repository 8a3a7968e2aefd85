"""The Go client as a module, installed and used as its manual says."""

import json
import os
import re
import shutil
import subprocess
import zipfile

import grpc
import pytest

from tests.clients.driver import ROOT, TOOLS, environment
from tests.clients.scripted import whole
from tests.docs.pages import blocks
from tests.support.conversations import CLAUDE, answer
from tests.support.service import TIMEOUT, encode

pytestmark = pytest.mark.toolchain

PAGE = "docs/clients-go.md"
MODULE = ROOT / "clients/go"
GO_PATH = TOOLS / "go-debian/usr/share/gocode"
# Debian's genproto imports this. The one that go.mod names does not.
DEBIAN_ONLY = {"github.com/golang/protobuf": "v1.5.4"}
# Debian lacks what the files for Windows import.
LEFT_OUT = ("go.mod", "_test.go", "_windows.go")

PROGRAM = """package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"replaystate"
	"replaystate/pb"
)

var id, body = os.Getenv("THREAD"), []byte(os.Getenv("BODY"))

func main() {
	uses := map[string]func(context.Context) error{
		"hook": useHook, "client": useClient, "close": closeHook, "not utf-8": notUTF8}
	if err := uses[os.Args[1]](context.Background()); err != nil {
		log.Fatal(err)
	}
}

func useHook(ctx context.Context) error {
	HOOK_EXAMPLE
	return post(ctx, client)
}

func useClient(ctx context.Context) error {
	CLIENT_EXAMPLE
}

func closeHook(ctx context.Context) error {
	hook, err := replaystate.NewHook(ctx, replaystate.HookConfig{})
	if err != nil {
		return err
	}
	err = post(replaystate.WithThread(ctx, id), hook.HTTPClient())
	fmt.Print(hook.Close(ctx))
	return err
}

func notUTF8(ctx context.Context) error {
	client, err := replaystate.NewClient(replaystate.Config{})
	if err != nil {
		return err
	}
	_, err = client.InspectThread(ctx, &pb.InspectThreadRequest{ThreadId: "caf\\xe9"})
	fmt.Print(errors.Is(err, replaystate.ErrInvalidRequest), err)
	return nil
}

func post(ctx context.Context, client *http.Client) error {
	request, _ := http.NewRequestWithContext(
		ctx, "POST", os.Getenv("URL"), strings.NewReader(string(body)))
	request.Header.Set("X-Play", os.Getenv("PLAY"))
	response, err := client.Do(request)
	if err == nil {
		_, err = io.Copy(io.Discard, response.Body)
	}
	return err
}

func send(request []byte) ([]byte, error) {
	fmt.Print(string(request))
	return []byte(os.Getenv("ANSWER")), nil
}
"""


def requirements(go_mod):
    return dict(re.findall(r"^\t(\S+) (v\S+)", go_mod.read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a script whose only module proxy is a folder, filled from Debian's sources."""
    folder = tmp_path_factory.mktemp("modules")
    env = os.environ | {
        "PATH": f"{TOOLS / 'go/bin'}:{os.defpath}",
        "GOENV": "off",
        "GOFLAGS": "-trimpath -modcacherw -buildvcs=false",
        "GOMODCACHE": str(folder / "cache"),
        "GOPROXY": (folder / "proxy").as_uri(),
        "GOSUMDB": "off",
        "GOTOOLCHAIN": "local",
    }

    def run(script, cwd):
        return subprocess.check_output(["sh", "-ec", script], cwd=cwd, env=env, text=True)

    listing = f"GO111MODULE=off GOPATH='{GO_PATH}' go list -deps replaystate"
    packages = run(listing, folder).split()
    for module, version in (requirements(MODULE / "go.mod") | DEBIAN_ONLY).items():
        own = [each for each in packages if f"{each}/".startswith(f"{module}/")]
        publish(folder / "proxy" / module / "@v", module, version, own)
    return run


def publish(folder, module, version, packages):
    go_mod = f"module {module}\n\ngo 1.21\n"
    folder.mkdir(parents=True)
    (folder / "list").write_text(version)
    (folder / f"{version}.info").write_text(json.dumps({"Version": version}))
    (folder / f"{version}.mod").write_text(go_mod)
    with zipfile.ZipFile(folder / f"{version}.zip", "w") as archive:
        archive.writestr(f"{module}@{version}/go.mod", go_mod)
        for package in packages:
            for file in (GO_PATH / "src" / package).iterdir():
                if file.is_file() and not file.name.endswith(LEFT_OUT):
                    inside = file.relative_to(GO_PATH / "src" / module)
                    archive.writestr(f"{module}@{version}/{inside}", file.read_bytes())


@pytest.fixture(scope="module")
def program(shell, tmp_path_factory):
    folder = tmp_path_factory.mktemp("application")
    [install], [hook, client] = blocks(PAGE, "sh"), blocks(PAGE, "go")
    source = PROGRAM.replace("HOOK_EXAMPLE", hook).replace("CLIENT_EXAMPLE", client)
    (folder / "main.go").write_text(source)
    install = install.replace("path/to/clients/go", f"'{MODULE}'")
    shell(f"go mod init application\n{install}go build", folder)

    def run(use, service, **env):
        command, env = [folder / "application", use], environment(service, **env)
        return subprocess.check_output(command, env=env, text=True, timeout=TIMEOUT)

    return run


def test_go_mod_is_tidy_and_its_go_version_suffices(shell, tmp_path):
    copy = shutil.copytree(MODULE, tmp_path / "go")
    shell("go mod tidy\ngo vet ./...", copy)
    assert requirements(copy / "go.mod") == requirements(MODULE / "go.mod") | DEBIAN_ONLY


def test_the_manual_names_the_versions_of_go_mod():
    named = re.findall(r"^\| `(\S+/\S+)` \| (\S+) \|$", (ROOT / PAGE).read_text(), re.MULTILINE)
    assert named
    for module, version in named:
        assert requirements(MODULE / "go.mod")[module] == f"v{version}"


def model_call(scripted, *history):
    play, received = scripted.play(whole(CLAUDE.response(answer(2))))
    body = encode(CLAUDE.request(*history))
    return {"URL": f"{scripted.url}/v1/messages", "PLAY": play["x-play"], "BODY": body}, received


def test_the_hook_example_restores_reasoning(program, service, scripted, thread_id):
    token = service.create_tenant(thread_id)
    env, received = model_call(scripted, "Hello.", answer(1).bare, "Go on.")
    target = CLAUDE.but(url=env["URL"], account="").target
    service.capture("support-4711", target, CLAUDE.response(answer(1)), token=token)
    program("hook", service, REPLAYSTATE_TOKEN=token, **env)
    assert json.loads(received[0].body) == CLAUDE.request("Hello.", answer(1), "Go on.")
    assert len(service.inspect("support-4711", token=token).turns) == 2


def test_the_client_example_restores_reasoning(program, service, thread_id):
    def step(number, *history):
        body, response = encode(CLAUDE.request(*history)), encode(CLAUDE.response(answer(number)))
        return json.loads(program("client", service, THREAD=thread_id, BODY=body, ANSWER=response))

    step(1, "Hello.")
    sent = step(2, "Hello.", answer(1).bare, "Go on.")
    assert sent == CLAUDE.request("Hello.", answer(1), "Go on.")


def test_close_tells_of_a_capture_that_the_service_fails_on(
    program, interposer, scripted, thread_id
):
    interposer.fail("Capture", grpc.StatusCode.INTERNAL)
    env, _ = model_call(scripted, "Hello.")
    assert "Captures lost: 1" in program("close", interposer, THREAD=thread_id, **env)


def test_a_thread_id_that_is_not_utf_8_is_no_outage(program, service):
    assert re.fullmatch("true .*UTF-8", program("not utf-8", service))
