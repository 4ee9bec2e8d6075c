"""Tiny models made from configs. The oracle is transformers' own loss on one unpadded example."""

import json

import numpy as np
import pytest

import rankcore

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
datasets = pytest.importorskip("datasets")

from torch.utils import data  # noqa: E402

from rankcore.torch import Evaluator, calling, collect_losses, race, seeded  # noqa: E402

VOCABULARY, PAD, N = 40, 3, 24
GPT2 = {"vocab_size": VOCABULARY, "n_embd": 16, "n_layer": 1, "n_head": 2, "bos_token_id": 1, "eos_token_id": 2}
BERT = {"vocab_size": VOCABULARY, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SETTINGS = {
    "GPT2": GPT2,
    "Bert": BERT | {"intermediate_size": 16},
    "Llama": BERT | {"intermediate_size": 16},
    "T5": {"vocab_size": VOCABULARY, "d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2},
}
RNG = np.random.default_rng(0)
TEXTS = [RNG.integers(4, VOCABULARY, RNG.integers(4, 30)).tolist() for _ in range(N)]
PLAIN = [{"input_ids": ids} for ids in TEXTS]
CLASSES = [{"input_ids": ids, "labels": ids[0] % 2} for ids in TEXTS]
ANSWERS = [{"input_ids": ids, "labels": [-100] * 3 + ids[3:]} for ids in TEXTS]
TAGS = [{"input_ids": ids, "labels": [-100] + [each % 2 for each in ids[1:]]} for ids in TEXTS]
TRANSLATIONS = [{"input_ids": ids, "labels": other} for ids, other in zip(TEXTS, TEXTS[::-1], strict=True)]


def tiny(name, seed=0, **settings):
    kind = getattr(transformers, name)
    family = next(each for each in SETTINGS if name.startswith(each))
    # Large weights make the losses depend on the tokens and their positions.
    settings = SETTINGS[family] | {"pad_token_id": PAD, "initializer_range": 0.5} | settings
    with seeded(seed):
        return kind(kind.config_class(**settings))


@torch.no_grad()
def own_losses(model, examples):
    model.eval()
    batches = [{key: torch.tensor([value]) for key, value in each.items()} for each in examples]
    return np.array([model(**{"labels": each["input_ids"]} | each).loss.item() for each in batches])


def collected(model, dataset, loss="cross_entropy", **options):
    return np.asarray(collect_losses([model], dataset, loss, **options))[:, 0]


@pytest.mark.parametrize(
    ("name", "examples", "settings"),
    [
        ("GPT2LMHeadModel", PLAIN, {}),
        ("GPT2LMHeadModel", ANSWERS, {"pad_token_id": None}),
        ("LlamaForCausalLM", ANSWERS, {}),
        ("BertForSequenceClassification", CLASSES, {}),
        ("GPT2ForSequenceClassification", CLASSES, {}),
        ("LlamaForSequenceClassification", CLASSES, {"pad_token_id": None}),
        ("BertForTokenClassification", TAGS, {}),
        ("BertForMaskedLM", ANSWERS, {}),
        ("T5ForConditionalGeneration", TRANSLATIONS, {"decoder_start_token_id": PAD}),
    ],
)
def test_each_ragged_sequence_has_transformers_own_loss(name, examples, settings, monkeypatch):
    monkeypatch.setattr(calling, "CPU_TOKENS", 100)
    model = tiny(name, **settings)
    losses = collected(model, examples)
    assert model.training
    np.testing.assert_allclose(losses, own_losses(model, examples), rtol=1e-4, atol=1e-5)


def padded(ids, side):
    """Its labels repeat the padding, as `labels = input_ids` leaves them."""
    fill = 32 - len(ids)
    parts = [(ids, [1] * len(ids)), ([2] * fill, [0] * fill)][:: 1 if side == "right" else -1]
    ids, mask = (first + second for first, second in zip(*parts, strict=True))
    return {"input_ids": ids, "attention_mask": mask, "labels": ids}


def pad_with_a_collator(examples):
    rows = data.default_collate(
        [{k: torch.tensor(v) for k, v in padded(e["input_ids"], "left").items()} for e in examples]
    )
    return transformers.BatchEncoding(rows)


FORMS = {
    "a table with other columns": lambda: datasets.Dataset.from_list(
        [each | {"text": "a", "label": 1, "note": None, "words": ["a"] * row} for row, each in enumerate(PLAIN)]
    ),
    "a table of tensors": lambda: datasets.Dataset.from_list(PLAIN).with_format("torch"),
    "a table of arrays": lambda: datasets.Dataset.from_list(PLAIN).with_format("numpy"),
    "padded on the right": lambda: [padded(ids, "right") for ids in TEXTS],
    "padded on the left": lambda: [padded(ids, "left") for ids in TEXTS],
    "a plain loader": lambda: data.DataLoader(PLAIN, 5, shuffle=True),
    "a loader with a collator": lambda: data.DataLoader(PLAIN, 5, collate_fn=pad_with_a_collator),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_data_changes_no_loss(form):
    model = tiny("GPT2LMHeadModel")
    np.testing.assert_allclose(collected(model, FORMS[form]()), own_losses(model, PLAIN), rtol=1e-4)


def test_tensors_of_tokens_are_shifted_exactly_once():
    model, ids = tiny("GPT2LMHeadModel"), torch.tensor([each[:4] for each in TEXTS])
    expected = own_losses(model, [{"input_ids": each} for each in ids.tolist()])
    for tensors in [ids], [ids, ids], [ids[:, :-1], ids[:, 1:]]:
        np.testing.assert_allclose(collected(model, data.TensorDataset(*tensors)), expected, rtol=1e-4)
    own_forward = collected(model, data.TensorDataset(ids), forward=lambda net, batch: (net(batch[0]), batch[0]))
    np.testing.assert_allclose(own_forward, expected, rtol=1e-4)


def test_a_sequence_with_no_token_to_predict_has_a_loss_of_zero():
    model = tiny("GPT2LMHeadModel")
    examples = [{"input_ids": []}, {"input_ids": [5]}, PLAIN[0]]
    for size in 1, 3:
        losses = collected(model, examples, batch_size=size)
        np.testing.assert_allclose(losses, [0, 0, *own_losses(model, PLAIN[:1])], rtol=1e-4)


@torch.no_grad()
def test_a_sequences_error_is_its_share_of_wrong_tokens():
    model = tiny("GPT2LMHeadModel").eval()
    ranked = [model(torch.tensor([ids])).logits[0, 2:-1].topk(5).indices for ids in TEXTS]
    expected = [
        (top != torch.tensor(ids[3:])[:, None]).all(1).float().mean() for top, ids in zip(ranked, TEXTS, strict=True)
    ]
    np.testing.assert_allclose(collected(model, ANSWERS, "top5_error"), expected, rtol=1e-6)


def test_wrappers_tuples_and_other_names_of_the_label():
    model = tiny("BertForSequenceClassification")
    expected = own_losses(model, CLASSES)
    examples = [{"input_ids": each["input_ids"], "label": each["labels"], "idx": 7} for each in CLASSES]
    np.testing.assert_allclose(collected(torch.nn.DataParallel(model), examples), expected, rtol=1e-4, atol=1e-5)
    model.config.return_dict = False
    np.testing.assert_allclose(collected(model, examples), expected, rtol=1e-4, atol=1e-5)


def test_an_image_classifier_takes_lists_of_pixels():
    config = transformers.ViTConfig(**BERT, intermediate_size=16, image_size=4, patch_size=2, num_channels=1)
    model = transformers.ViTForImageClassification(config)
    examples = [{"pixel_values": RNG.random((1, 4, 4)).tolist(), "labels": row % 2} for row in range(6)]
    with torch.no_grad():
        expected = [model.eval()(**{k: torch.tensor([v]) for k, v in each.items()}).loss for each in examples]
    np.testing.assert_allclose(collected(model, datasets.Dataset.from_list(examples)), expected, rtol=1e-4)


@torch.no_grad()
def test_weighted_by_their_tokens_sequences_give_the_loss_of_the_corpus():
    model = tiny("GPT2LMHeadModel").eval()
    labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, TEXTS)), True, -100)
    result = race([model], PLAIN, example_weights=[len(ids) - 1 for ids in TEXTS])
    assert result.standings[0].estimate == pytest.approx(model(labels.clamp(min=0), labels=labels).loss.item(), 1e-4)


def test_an_evaluator_gives_the_collected_losses():
    models, dataset = [tiny("GPT2LMHeadModel", seed) for seed in range(3)], datasets.Dataset.from_list(ANSWERS)
    losses = collect_losses(models, dataset)
    coreset = rankcore.select(losses, 8)
    np.testing.assert_allclose(Evaluator(dataset, coreset).losses(models[1]), losses[coreset.indices, 1], rtol=1e-4)
    with pytest.raises(ValueError, match="not the one"):
        Evaluator(dataset.shuffle(seed=0), coreset)


def test_saved_folders_are_collected_and_raced(tmp_path, capfd):
    models, folders = [tiny("GPT2LMHeadModel", seed) for seed in range(3)], [tmp_path / name for name in "abc"]
    for model, folder in zip(models, folders, strict=True):
        model.save_pretrained(folder)
    capfd.readouterr()
    expected = np.column_stack([own_losses(model, PLAIN) for model in models])
    np.testing.assert_allclose(collect_losses(folders, PLAIN, out=tmp_path / "store"), expected, rtol=1e-4)
    result = race(folders, PLAIN, journal=tmp_path / "journal")
    assert result.best == folders[expected.mean(0).argmin()]
    assert result.standings[0].estimate == pytest.approx(expected.mean(0).min(), rel=1e-4)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("architecture", "cause"), [("BertForSequenceClassification", "random weights"), ("pipeline", "factory")]
)
def test_a_folder_that_is_not_the_whole_model_is_refused(tmp_path, architecture, cause):
    with pytest.raises(ValueError, match=r"no config\.json"):
        collect_losses([tmp_path], CLASSES)
    tiny("BertModel").save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"architectures": [architecture]}))
    with pytest.raises(ValueError, match=cause):
        collect_losses([tmp_path], CLASSES)


def test_texts_that_are_packed_into_one_row_are_refused():
    loader = data.DataLoader(PLAIN, 2, collate_fn=transformers.DataCollatorWithFlattening())
    with pytest.raises(ValueError, match="each of the batch's 2 examples"):
        collect_losses([tiny("GPT2LMHeadModel")], loader)


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (lambda: datasets.DatasetDict(test=datasets.Dataset.from_list(CLASSES)), "one split"),
        (lambda: [{"text": "a", "label": 0}], "tokenise"),
        (lambda: PLAIN, "no 'labels'"),
        (lambda: [each | {"labels": -100} for each in PLAIN], "from 0 to 1"),
        (lambda: [each | {"labels": [1.0, 1.0]} for each in PLAIN], "several labels"),
    ],
)
def test_refused_data(dataset, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        collect_losses([tiny("BertForSequenceClassification")], dataset())
