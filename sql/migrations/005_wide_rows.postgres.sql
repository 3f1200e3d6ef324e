-- A placement's record is a few kB, and compressing each as it is written delays the answer.
ALTER TABLE np_placements SET (toast_tuple_target = 8160);
