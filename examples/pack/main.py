import numpy
import ranker

features = numpy.array([[0.5, 1, 1.5, 2]], "float32")
words = numpy.array([[7, 42, 99]])
print("scores", *(f"{score:.3f}" for score in ranker.run(features, words)["scores"][0]))
