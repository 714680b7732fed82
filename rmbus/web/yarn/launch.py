"""What a node manager does around a container's command, as a bash script."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from shlex import quote

from yarl import URL

from rmbus.messages import node_variables
from rmbus.messages.yarn_shapes import ContainerSpec, Entries, LocalResource, Value
from rmbus.web.errors import Rejection

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$({_NAME})|\$\{{({_NAME})\}}")
_BRACED = re.compile(rf"\{{\{{({_NAME})\}}\}}")
_UNPACKERS = {
    (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"): "tar -xf {source} -C {target}",
    (".zip", ".jar"): "unzip -q {source} -d {target}",
}
# SIGTERM goes to the whole tree, so this shell only has to outlast the command in order to clean up.
_START = """set -e
_path=$PATH
_top=$(mktemp -d -t rmbus-yarn.XXXXXXXX)
readonly _top _path
finish() {
    set +e
    PATH=$_path
    for file in "$_top"/logs/*; do
        if [ "${file##*/}" = stdout ]; then cat "$file"; elif [ -f "$file" ]; then cat "$file" >&2; fi
    done
    chmod -R u+rwX "$_top"
    rm -rf "$_top"
}
unchanged() {
    [ "$(stat -L -c %Y "$1")" = "$2" ] || { echo "$1 does not have the submitted timestamp" >&2; exit 1; }
}
trap finish EXIT
trap 'exit 143' TERM
mkdir "$_top/work" "$_top/logs"
cd "$_top/work"
export LOCAL_DIRS="$PWD" LOG_DIRS="$_top/logs"
"""
_END = """trap : TERM
"$BASH" -c "$1"
"""


def launch_of(spec: ContainerSpec | None, app_id: str) -> tuple[list[str], dict[str, str]]:
    """The command and its environment."""
    words = spec.commands.command if spec and spec.commands else ""
    command = words if isinstance(words, str) else " ".join(words)
    if not (spec and command.strip()):
        raise Rejection("invalid", "`am-container-spec.commands.command` is missing")
    stem = quote(app_id.removeprefix("application_"))
    lines = [f'export CONTAINER_ID=container_{stem}_$(printf %02d "$RMBUS_ATTEMPT")_000001']
    for name, resource in _mapping(spec.local_resources).items():
        lines += _fetch(name, resource)
    environment = {f"YARN_SERVICE_DATA_{name}": value for name, value in _mapping(spec.service_data).items()}
    environment[node_variables.WANTED] = "1"
    variables = {name: _with_shell_references(value) for name, value in _mapping(spec.environment).items()}
    for name in _in_order_of_dependency(variables):
        value = variables[name]
        # The script needs the node's PATH for its own tools.
        if name == "PATH" or (_REFERENCE.search(value) and re.fullmatch(_NAME, name)):
            lines.append(f"export {name}={_word(value)}")
        else:
            environment[name] = value
    script = _START + "\n".join(lines) + "\n" + _END
    return ["bash", "-c", script, "yarn", _with_shell_references(command)], environment


def _mapping(entries: Entries[Value] | None) -> dict[str, Value]:
    return {entry.key: entry.value for entry in entries.entry} if entries else {}


def _in_order_of_dependency(variables: dict[str, str]) -> Iterator[str]:
    """Each name after those that its value refers to. In a cycle, the one that was given first is set last."""
    seen = set()
    stack = [(name, False) for name in reversed(variables)]
    while stack:
        name, is_ready = stack.pop()
        if is_ready:
            yield name
        elif name in variables and name not in seen:
            seen.add(name)
            stack.append((name, True))
            stack += ((found[1] or found[2], False) for found in _REFERENCE.finditer(variables[name]))


def _with_shell_references(text: str) -> str:
    return _BRACED.sub(r"${\1}", text).replace("<LOG_DIR>", "${LOG_DIRS}").replace("<CPS>", ":")


def _word(value: str) -> str:
    """Only plain references to variables are left for the shell to read."""
    word, end = "", 0
    for reference in _REFERENCE.finditer(value):
        word += f'{quote(value[end : reference.start()])}"${{{reference[1] or reference[2]}}}"'
        end = reference.end()
    return word + quote(value[end:])


def _fetch(name: str, resource: LocalResource) -> list[str]:
    place, path, kind = PurePosixPath(name), _path_in(resource.resource), resource.type.upper()
    if place.is_absolute() or ".." in place.parts or not place.parts:
        raise Rejection("invalid", f"local resource {name!r} must be named by a path inside the working folder")
    if kind not in ("FILE", "ARCHIVE"):
        raise Rejection("invalid", f"local resource type {resource.type} is not supported; only FILE and ARCHIVE are")
    if resource.visibility.upper() not in ("PUBLIC", "PRIVATE", "APPLICATION"):
        raise Rejection("invalid", f"local resource visibility {resource.visibility!r} is unknown")
    source, target = quote(path), quote(f"./{place}")
    lines = [f"unchanged {source} {resource.timestamp // 1000}"] if resource.timestamp > 0 else []
    if kind == "FILE":
        return [*lines, f"mkdir -p {quote(f'./{place.parent}')}", f"cp -RLT {source} {target}", f"chmod u+x {target}"]
    for endings, unpack in _UNPACKERS.items():
        if path.lower().endswith(endings):
            return [*lines, f"mkdir -p {target}", unpack.format(source=source, target=target)]
    known = ", ".join(ending for endings in _UNPACKERS for ending in endings)
    raise Rejection("invalid", f"the archive {path} is not supported; its name must end in one of {known}")


def _path_in(address: str) -> str:
    try:
        url = URL(address)
        if url.scheme == "file" and url.host in (None, "localhost") and url.path.startswith("/"):
            return url.path
    except ValueError:
        pass
    raise Rejection("invalid", f"local resource {address!r} is not supported; only file:///PATH is")
