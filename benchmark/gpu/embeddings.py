"""600,000 dictionary texts through sentence-transformers' all-MiniLM-L6-v2, embedded on the GPU.

``python -m benchmark.gpu.embeddings`` saves them, for the benchmark to load. Its options serve a
machine that reaches neither Debian nor Hugging Face.
"""

import argparse
import gzip
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from benchmark.datasets import debian_files, glosses

N_EMBEDDINGS = 600_000
SAVED = Path.home() / ".cache" / "sklearn_gpu_benchmark" / "gpu_embeddings.npy"
_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_TOKENS_PER_TEXT = 32
_TEXTS_PER_BATCH = 8000
_ETYMOLOGY_OR_MARKUP = re.compile(r"\[[^\]]*\]|\\[^\\\n]*\\|[{}]")


def dictionary_texts() -> list[str]:
    """WordNet's glosses, and then sentences of the GNU Collaborative International Dictionary."""
    (packed,) = debian_files("dict-gcide", "gcide.dict.dz")
    plain = " ".join(_ETYMOLOGY_OR_MARKUP.sub("", gzip.decompress(packed).decode("latin1")).split())
    sentences = (each for each in re.split(r"(?<=[.;]) ", plain) if " " in each)
    return list(dict.fromkeys([*glosses(), *sentences]))[:N_EMBEDDINGS]


@torch.inference_mode()
def embed(texts: list[str], encoder: str) -> torch.Tensor:
    from tokenizers import Tokenizer
    from transformers import BertModel
    from transformers.utils import cached_file

    tokenizer = Tokenizer.from_file(cached_file(encoder, "tokenizer.json"))
    tokenizer.enable_truncation(_TOKENS_PER_TEXT)
    tokenizer.enable_padding(length=_TOKENS_PER_TEXT)
    model = BertModel.from_pretrained(encoder).to("cuda", torch.float16).eval()
    torch.backends.cuda.enable_cudnn_sdp(False)  # It takes longer to start than all the rest.
    sums = []
    for start in range(0, len(texts), _TEXTS_PER_BATCH):
        encoded = tokenizer.encode_batch_fast(texts[start : start + _TEXTS_PER_BATCH])
        ids = torch.from_numpy(np.array([each.ids for each in encoded])).cuda()
        states = model(input_ids=ids, attention_mask=(ids != 0).long()).last_hidden_state
        sums.append((states.float() * (ids != 0)[..., None]).sum(1))
    return torch.nn.functional.normalize(torch.cat(sums))


def save(lines: Iterable[str] | None = None, encoder: str = _ENCODER) -> None:
    texts = dictionary_texts() if lines is None else [line.strip() for line in lines]
    SAVED.parent.mkdir(parents=True, exist_ok=True)
    np.save(SAVED, embed(texts, encoder).cpu().numpy())


def embeddings() -> torch.Tensor:
    if not SAVED.exists():
        save()
    return torch.from_numpy(np.load(SAVED)).cuda()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.gpu.embeddings", description=__doc__)
    parser.add_argument("--texts", type=Path, help="a file with a text on each line")
    parser.add_argument("--encoder", default=_ENCODER, help="a folder with the model")
    args = parser.parse_args()
    save(args.texts and args.texts.read_text().splitlines(), args.encoder)


if __name__ == "__main__":
    main()
