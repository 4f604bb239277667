"""A verifier of exports that follows docs/record.md, step by step, and uses none of the product's code."""

import hashlib
import json

from cryptography.hazmat.primitives.serialization import load_pem_public_key


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def rest_of(line, marker):
    return line[line.index(marker) + len(marker) : -1]


def verify(text, pem):
    """The number of events. Raises for a file that does not verify."""
    key = load_pem_public_key(pem.encode())

    def signed(signature, *parts):
        key.verify(bytes.fromhex(signature), "\n".join(map(str, parts)).encode())

    *lines, seal = text.rstrip("\n").split("\n")
    signature = json.loads(seal)["signature"]
    assert seal == f'{{"type":"seal","signature":"{bytes.fromhex(signature).hex()}"}}'
    signed(signature, "agentui.file.v1", sha256("".join(line + "\n" for line in lines)))

    first, head = json.loads(lines[0]), json.loads(lines[-1])
    assert (first["type"], first["format"]) == ("export", 1)
    chain, seq, previous, owed = first["chain"], 0, "", {}
    differing, stand_ins = set(), set()
    for line in lines[1:-1]:
        entry = json.loads(line)
        if entry["type"] == "event":
            event, seq = entry["event"], seq + 1
            assert not owed
            assert sha256(rest_of(line, ',"event":')) == entry["hash"]
            assert (event["chain"], event["seq"], entry["seq"], event["previous"]) == (chain, seq, seq, previous)
            if entry["signature"]:
                signed(entry["signature"], "agentui.v1", chain, seq, entry["hash"])
            if event["kind"] == "content.removed":
                stand_ins.update(event["data"]["stand_ins"].items())
            previous = entry["hash"]
            owed = {name: digest for name, digest in event["content"].items() if name not in entry.get("withheld", ())}
        else:
            assert (entry["type"], len(entry["salt"]), entry["digest"]) == ("content", 32, owed.pop(entry["name"]))
            if (found := sha256(entry["salt"] + rest_of(line, ',"value":'))) != entry["digest"]:
                differing.add((entry["digest"], found))
    assert (owed, differing - stand_ins) == ({}, set())
    assert (head["type"], head["chain"], head["seq"], head["hash"]) == ("head", chain, seq, previous)
    signed(head["signature"], "agentui.v1", chain, seq, previous)
    return seq
