"""The real llama-server. It checks a request's shape with any model, so ours is tiny."""

import http.client
import subprocess
from contextlib import closing, suppress

import gguf
import numpy

from tests.rigs.install import TOOLS
from tests.rigs.waiting import free_port, missing, until

WIDTH = 32
# It leaves out all but the roles, or reading Codex's prompt byte by byte would take minutes.
TEMPLATE = "{% for message in messages %}{{ message.role }}\n{% endfor %}"


def start_llama(site):
    """Returns its URL."""
    if not (program := TOOLS / "llama-server").exists():
        missing(program.name)
    write_model(model := site.folder / "tiny.gguf")
    port = free_port()
    options = ["--port", str(port), "--threads", "1", "--offline", "--no-warmup"]
    with (site.folder / "llama.log").open("wb") as log:
        server = subprocess.Popen(
            [program, "--model", model, *options], env=site.env, stdout=log, stderr=log
        )
    site.cleanups.append(lambda: (server.kill(), server.wait()))
    until(lambda: _is_ready(port))
    return f"http://127.0.0.1:{port}"


def write_model(path):
    """Its one choice is to end its answer."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_chat_template(TEMPLATE)

    def fill(value, *shape):
        return numpy.full(shape, value, numpy.float32)

    output = fill(0, len(tokens), WIDTH)
    output[tokens.index("</s>")] = 1
    writer.add_tensor("output.weight", output)
    writer.add_tensor("token_embd.weight", fill(1, len(tokens), WIDTH))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", fill(1, WIDTH))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", fill(0, WIDTH, WIDTH))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _is_ready(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
