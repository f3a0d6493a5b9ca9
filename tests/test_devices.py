"""The forms that the model runs in must agree. Those for a GPU are checked wherever there is one."""

from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace

import numpy as np
import pytest
import torch

from disentangle import Disentangler, ModelError, bulk
from disentangle.encoder import TorchEncoder
from disentangle.messages import Record
from disentangle.reach import REACH
from disentangle.runtimes import DeviceRuntime, choose_device
from disentangle.step import Step
from disentangle.stream import read_together
from tests.helpers import decisions, repeated

on_a_gpu = pytest.mark.skipif(choose_device().type == "cpu", reason="There is no GPU.")


@pytest.fixture(scope="module")
def records(model, sample):
    """Long and crowded enough for slots to be used again."""
    messages = [event.message for event in repeated(sample, 4)]
    messages = [replace(m, user=f"{m.user}{index // 25}") for index, m in enumerate(messages)]
    assert len(messages) > REACH
    read = model.stream().read([Record(message) for message in messages])
    return [Record(message, reading.vector) for message, reading in zip(messages, read, strict=True)]


def in_blocks(model, records, *, settle=False):
    return decisions(reading.label for reading in model.stream().read(records, settle=settle))


def check_steps_against_blocks(model, reference, records):
    """Three channels of different ages share each batch. One has read a block before."""
    channels, streams = [records, records[100:300], records[400:]], [model.stream() for _ in range(3)]
    found = [[], [], [reading.label for reading in streams[2].read(records[400:450])]]
    while turn := [n for n in range(3) if len(found[n]) < len(channels[n])]:
        arrivals = [(streams[n], channels[n][len(found[n])]) for n in turn]
        for number, reading in zip(turn, read_together(model, arrivals), strict=True):
            found[number].append(reading.label)
    assert list(map(decisions, found)) == [in_blocks(reference, each) for each in channels]


def test_the_exported_step_agrees_with_the_network(model, records):
    check_steps_against_blocks(model, model, records)


def test_the_step_agrees_with_the_network_as_a_gpu_without_graphs_runs_it(model, records, monkeypatch):
    monkeypatch.setattr(model, "step", DeviceRuntime(Step(model.network), torch.device("cpu")))
    check_steps_against_blocks(model, model, records[:470])


@on_a_gpu
def test_a_gpu_agrees_with_the_cpu(model, records):
    gpu = Disentangler.load()
    check_steps_against_blocks(gpu, model, records)
    assert in_blocks(gpu, records, settle=True) == in_blocks(model, records, settle=True)


@pytest.mark.parametrize("device", ["cpu", pytest.param("auto", marks=on_a_gpu)])
def test_the_int8_encoder_agrees_with_the_transformer_and_neither_heeds_its_batch(model, sample, device):
    texts = [event.message.text for event in sample[:40]]
    encoder = TorchEncoder(model.network.config.encoder, choose_device(device))
    int8, half = model.encoder.encode(texts), encoder.encode(texts)
    assert (int8.astype(float) * half).reshape(80, -1).sum(1).min() > 0.95
    assert np.array_equal(model.encoder.encode(texts[7:8])[0], int8[7])
    assert np.allclose(encoder.encode(texts[7:8])[0], half[7], atol=2e-3)


def test_several_processes_give_the_labels_of_one(model, sample, monkeypatch):
    monkeypatch.setattr("disentangle.bulk._MESSAGES_A_TASK", 40)
    channels = [[event.message for event in sample[start : start + 30]] for start in range(0, 150, 30)]
    with bulk.crew(model, 2) as started:
        assert list(started.label(channels)) == [label for each in channels for label in model.label(each)]


def test_one_process_finishes_what_a_crew_could_not(model, sample, monkeypatch):
    channels = [[event.message for event in sample[start : start + 10]] for start in (0, 10, 20)]

    def dying(self, channels, live):
        yield from model.label(channels[0])
        raise BrokenProcessPool

    monkeypatch.setattr(bulk, "processes_for", lambda model, channels: 2)
    monkeypatch.setattr(bulk.Crew, "label", dying)
    assert list(bulk.label_channels(model, channels)) == [
        label for each in channels for label in model.label(each)
    ]


@pytest.mark.parametrize(("present", "expected"), [("cuda mps", "cuda"), ("mps", "mps"), ("", "cpu")])
def test_a_gpu_is_chosen_when_present(monkeypatch, present, expected):
    for kind in ("cuda", "mps"):
        monkeypatch.setattr(getattr(torch, kind), "is_available", lambda kind=kind: kind in present)
    assert choose_device().type == expected
    if expected != "cuda":
        with pytest.raises(ModelError, match="finds none"):
            choose_device("cuda")
