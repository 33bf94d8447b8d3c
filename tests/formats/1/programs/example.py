import torch

from lib.attribution import saliency
from lib.extraction import Encoder
from lib.gridloc import train_gridloc
from lib.probing import train_probes

sentences = ["The kettle sang .", "The kettle sings .", "Two owls hunted .", "Two owls hunt ."]
labels = torch.tensor([0, 1, 0, 1])

encoding = Encoder("bert-base-uncased").encode(sentences)
vectors = encoding.pooled("mean")  # (sentences, layers + 1, width)
states = encoding.states()  # for each sentence, (tokens, layers + 1, width)

# A real study needs far more sentences, and other ones for validation.
probes = train_probes(vectors, labels, vectors, labels)
scores = saliency(probes, vectors, states, labels, first_pooled=encoding.tokens[0].first_pooled)
print(dict(zip(encoding.tokens[0].names, scores[0][:, 7].tolist())))  # layer 7

runs = train_gridloc(states, labels, states, labels, seeds=range(3), learning_rate=1e-3)
print(runs.locate(states).layer_weights.shape)  # (seeds, sentences, layers + 1)
