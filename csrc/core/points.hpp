// Points whose similarities come from dot products, and are computed when they are needed.
#pragma once

#include "core/matrix.hpp"

namespace rankcore {

// Screening multiplies this many rows at once with groups of this many panels, each of which holds a point in each
// lane.
constexpr int kProductRows = 6, kPanelGroup = 4, kPanelPoints = 16;

// The similarity of a and b is (a.b)^2 between unit vectors, or else `ceiling` less their squared distance.
struct Points {
  Matrix exact;  // Contiguous rows of float32 or float64.
  bool unit_vectors;
  double ceiling;  // No similarity is above it, and that of a point with itself equals it.

  // The points in single precision, less a centre and times `scale`: [panel][dimension][lane], in whole groups.
  const float* panels;
  const double* squared_lengths;  // Of those.
  double scale;
};

// A run of whole groups of panels. A row's product with a point is their dot product, squared if `squares`, plus the
// row's offset. Its excess is how far that lies above the point's floor, from 0 up to the point's cap.
struct PanelRun {
  const float *panels, *floors, *caps;
  int points, dimensions;
  bool squares;
};

}  // namespace rankcore
