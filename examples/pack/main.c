#include <stdio.h>

#include "ranker.h"

int main(void) {
  float features[] = {0.5f, 1, 1.5f, 2};
  int64_t words[] = {7, 42, 99};
  int64_t features_shape[] = {1, 4}, words_shape[] = {1, 3};
  DLTensor inputs[] = {
      {features, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, features_shape, NULL, 0},
      {words, {kDLCPU, 0}, 2, {kDLInt, 64, 1}, words_shape, NULL, 0},
  };
  DLManagedTensor* outputs[2];
  if (ranker_run(inputs, 2, outputs, 2) != RANKER_STATUS_OK) {
    fprintf(stderr, "error: %s\n", ranker_error());
    return 1;
  }
  const float* scores = outputs[0]->dl_tensor.data;
  printf("%s %.3f %.3f %.3f\n", ranker_output(0)->name, scores[0], scores[1], scores[2]);
  for (int i = 0; i < 2; i++) outputs[i]->deleter(outputs[i]);
  return 0;
}
